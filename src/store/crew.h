/*
 * crew.h
 *	  Parallel workers that send their results to the leader.
 */
#ifndef FANN_CREW_H
#define FANN_CREW_H

#include "storage/dsm.h"
#include "storage/shm_mq.h"
#include "storage/shm_toc.h"

/* The most bytes of one task, and of the reply to it. */
#define FANN_MAX_TASK_BYTES ((size_t) 64 * 1024)

typedef struct FannCrew FannCrew;

/* The data is MAXALIGNed, and valid during the call. */
typedef void (*FannReceiver)(const void *data, size_t length, void *arg);

/*
 * The leader begins, fills in the shared bytes, launches, and ends.  In between
 * it is in parallel mode.  Any number of the workers may fail to be launched,
 * so it must be ready to do all the work itself.
 */
extern FannCrew *fann_crew_begin(const char *function, int nworkers,
								 size_t shared_size, FannReceiver receiver,
								 void *arg);
extern void *fann_crew_shared(const FannCrew *crew);
extern void fann_crew_launch(FannCrew *crew);
extern void fann_crew_collect(FannCrew *crew);
extern bool fann_crew_delegate(FannCrew *crew, const void *task, size_t length);
extern void fann_crew_end(FannCrew *crew);

/* A worker's side. */
typedef struct FannWorker
{
	shm_toc		  *toc;
	void		  *shared;
	shm_mq_handle *tasks;
	shm_mq_handle *results;
} FannWorker;

extern FannWorker fann_worker_begin(dsm_segment *segment, shm_toc *toc);
extern const void *fann_worker_next_task(FannWorker *worker, size_t *length);
extern void fann_worker_send(FannWorker *worker, const void *data,
							 size_t length, bool flush);
extern void fann_worker_end(FannWorker *worker);

#endif
