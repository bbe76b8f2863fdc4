/*
 * crew.c
 *	  Parallel workers that send their results to the leader.
 *
 * Workers only compute.  The leader alone spools, sorts and writes, so one
 * limit on memory covers the build, however many take part.
 *
 * A worker either finds its own work, or gets tasks and replies to each once.
 * Then it is never owed more tasks than its queues can hold, in either
 * direction, so that it and the leader cannot both wait to send.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"

#include "store/crew.h"

#define KEY_SHARED UINT64CONST(0xFA00000000000001)
#define KEY_SEATS  UINT64CONST(0xFA00000000000002)
#define KEY_QUERY  UINT64CONST(0xFA00000000000003)

/* A reader may be late to give back a quarter of a queue. */
#define MAX_OPEN_TASKS 4
#define QUEUE_BYTES	   (FANN_MAX_TASK_BYTES * 2 * MAX_OPEN_TASKS)

/* What one worker shares with the leader. */
typedef struct Seat
{
	BufferUsage buffer_usage;
	WalUsage	wal_usage;
	uint64		tasks[QUEUE_BYTES / sizeof(uint64)];
	uint64		results[QUEUE_BYTES / sizeof(uint64)];
} Seat;

typedef struct Member
{
	shm_mq_handle *tasks;
	shm_mq_handle *results; /* NULL once the worker has left */
	int			   open_tasks;
} Member;

struct FannCrew
{
	ParallelContext *context;
	void			*shared;
	Seat			*seats;
	Member			*members;
	FannReceiver	 receiver;
	void			*arg;
};

static void *
share(ParallelContext *context, uint64 key, size_t size)
{
	void *memory = shm_toc_allocate(context->toc, size);

	shm_toc_insert(context->toc, key, memory);
	return memory;
}

/* The function must be exported, and be a parallel_worker_main_type. */
FannCrew *
fann_crew_begin(const char *function, int nworkers, size_t shared_size,
				FannReceiver receiver, void *arg)
{
	FannCrew		*crew = palloc0_object(FannCrew);
	const char		*query = debug_query_string ? debug_query_string : "";
	size_t			 query_size = strlen(query) + 1;
	size_t			 seats_size = mul_size(nworkers, sizeof(Seat));
	ParallelContext *context;

	EnterParallelMode();
	context = CreateParallelContext("fannroute", function, nworkers);
	shm_toc_estimate_chunk(&context->estimator, shared_size);
	shm_toc_estimate_chunk(&context->estimator, seats_size);
	shm_toc_estimate_chunk(&context->estimator, query_size);
	shm_toc_estimate_keys(&context->estimator, 3);

	/* If no segment can be had, this uses private memory and no workers. */
	InitializeParallelDSM(context);

	crew->context = context;
	crew->shared = share(context, KEY_SHARED, shared_size);
	crew->seats = share(context, KEY_SEATS, seats_size);
	memcpy(share(context, KEY_QUERY, query_size), query, query_size);
	crew->members = palloc0_array(Member, nworkers);
	crew->receiver = receiver;
	crew->arg = arg;
	return crew;
}

void *
fann_crew_shared(const FannCrew *crew)
{
	return crew->shared;
}

void
fann_crew_launch(FannCrew *crew)
{
	ParallelContext *context = crew->context;

	for (int i = 0; i < context->nworkers; i++)
	{
		Seat *seat = &crew->seats[i];

		shm_mq_set_sender(shm_mq_create(seat->tasks, QUEUE_BYTES), MyProc);
		shm_mq_set_receiver(shm_mq_create(seat->results, QUEUE_BYTES), MyProc);
	}
	LaunchParallelWorkers(context);
	for (int i = 0; i < context->nworkers_launched; i++)
	{
		Seat				   *seat = &crew->seats[i];
		BackgroundWorkerHandle *handle = context->worker[i].bgwhandle;

		crew->members[i] = (Member) {
			shm_mq_attach((shm_mq *) seat->tasks, context->seg, handle),
			shm_mq_attach((shm_mq *) seat->results, context->seg, handle)};
	}
	ereport(DEBUG1,
			errmsg_internal("%s: launched %d of %d parallel workers",
							context->function_name, context->nworkers_launched,
							context->nworkers));
}

/* Prefer the error that the other side may have sent. */
static void
lost_contact(void)
{
	CHECK_FOR_INTERRUPTS();
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("lost connection to a process of the parallel index build"));
}

static void
collect_from(FannCrew *crew, Member *member)
{
	/* Only so much, lest one quick worker keep the others waiting. */
	for (size_t taken = 0; member->results && taken < QUEUE_BYTES;)
	{
		Size		  length;
		void		 *data;
		shm_mq_result result =
			shm_mq_receive(member->results, &length, &data, true);

		if (result == SHM_MQ_WOULD_BLOCK)
			return;
		if (result == SHM_MQ_DETACHED)
		{
			if (member->open_tasks > 0)
				lost_contact();
			shm_mq_detach(member->results);
			member->results = NULL;
			return;
		}
		member->open_tasks -= member->open_tasks > 0;
		crew->receiver(data, length, crew->arg);
		taken += length;
	}
	if (member->results)
		SetLatch(MyLatch);
}

/* Pass the results that are ready to the receiver. */
void
fann_crew_collect(FannCrew *crew)
{
	for (int i = 0; i < crew->context->nworkers_launched; i++)
		collect_from(crew, &crew->members[i]);
}

/* Give a task to a worker.  Returns false if they all have enough to do. */
bool
fann_crew_delegate(FannCrew *crew, const void *task, size_t length)
{
	Member *idlest = NULL;

	fann_crew_collect(crew);
	for (int i = 0; i < crew->context->nworkers_launched; i++)
	{
		Member *member = &crew->members[i];

		if (member->results &&
			member->open_tasks < (idlest ? idlest->open_tasks : MAX_OPEN_TASKS))
			idlest = member;
	}
	if (idlest == NULL || length > FANN_MAX_TASK_BYTES)
		return false;
	if (shm_mq_send(idlest->tasks, length, task, false, true) != SHM_MQ_SUCCESS)
		lost_contact();
	idlest->open_tasks++;
	return true;
}

static bool
anyone_is_left(const FannCrew *crew)
{
	for (int i = 0; i < crew->context->nworkers_launched; i++)
	{
		if (crew->members[i].results)
			return true;
	}
	return false;
}

/* Collect the remaining results.  If a worker failed, raise its error. */
void
fann_crew_end(FannCrew *crew)
{
	ParallelContext *context = crew->context;

	for (int i = 0; i < context->nworkers_launched; i++)
		shm_mq_detach(crew->members[i].tasks);
	for (fann_crew_collect(crew); anyone_is_left(crew); fann_crew_collect(crew))
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, 0,
						 WAIT_EVENT_PARALLEL_CREATE_INDEX_SCAN);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}

	WaitForParallelWorkersToFinish(context);
	for (int i = 0; i < context->nworkers_launched; i++)
		InstrAccumParallelQuery(&crew->seats[i].buffer_usage,
								&crew->seats[i].wal_usage);
	DestroyParallelContext(context);
	ExitParallelMode();
	pfree(crew->members);
	pfree(crew);
}

static Seat *
own_seat(shm_toc *toc)
{
	return (Seat *) shm_toc_lookup(toc, KEY_SEATS, false) +
		   ParallelWorkerNumber;
}

FannWorker
fann_worker_begin(dsm_segment *segment, shm_toc *toc)
{
	Seat   *seat = own_seat(toc);
	shm_mq *tasks = (shm_mq *) seat->tasks;
	shm_mq *results = (shm_mq *) seat->results;

	debug_query_string = shm_toc_lookup(toc, KEY_QUERY, false);
	pgstat_report_activity(STATE_RUNNING, debug_query_string);
	InstrStartParallelQuery();
	shm_mq_set_receiver(tasks, MyProc);
	shm_mq_set_sender(results, MyProc);
	return (FannWorker) {toc, shm_toc_lookup(toc, KEY_SHARED, false),
						 shm_mq_attach(tasks, segment, NULL),
						 shm_mq_attach(results, segment, NULL)};
}

/* Returns NULL after the last.  A task is valid until the next call. */
const void *
fann_worker_next_task(FannWorker *worker, size_t *length)
{
	void *task;

	return shm_mq_receive(worker->tasks, length, &task, false) ==
				   SHM_MQ_SUCCESS ?
			   task :
			   NULL;
}

/* Unless flushed, the leader may not see it until more follows, or the end. */
void
fann_worker_send(FannWorker *worker, const void *data, size_t length,
				 bool flush)
{
	if (shm_mq_send(worker->results, length, data, false, flush) !=
		SHM_MQ_SUCCESS)
		lost_contact();
}

void
fann_worker_end(FannWorker *worker)
{
	Seat *seat = own_seat(worker->toc);

	InstrEndParallelQuery(&seat->buffer_usage, &seat->wal_usage);
	shm_mq_detach(worker->tasks);
	shm_mq_detach(worker->results);
}
