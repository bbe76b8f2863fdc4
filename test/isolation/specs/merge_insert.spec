# Maintenance beside inserts that are unfinished, uncommitted or rolled back.
# Nobody waits for another's transaction, and each row ends up indexed once.

setup
{
	CREATE TABLE items (id int, v vector(64)) WITH (autovacuum_enabled = off);
	CREATE FUNCTION add(first int, last int) RETURNS void BEGIN ATOMIC
		INSERT INTO items
		SELECT n, n || array_fill(0, ARRAY[63]) FROM generate_series(first, last) n;
	END;
	-- Row 1900 waits here when it is in the heap, and not yet in the index.
	CREATE FUNCTION gate(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
		IF id = 1900 AND current_setting('application_name') LIKE '%/first' THEN
			PERFORM pg_advisory_xact_lock_shared(1);
		END IF;
		RETURN id % 2;
	END $$;
	SELECT add(1, 1000);
	CREATE INDEX items_index ON items USING fannroute (v, gate(id));
}

teardown
{
	DROP TABLE items CASCADE;
	DROP FUNCTION gate;
}

session first
step begin		{ BEGIN; }
step insert		{ SELECT add(1001, 2000); }
step commit		{ COMMIT; }
step rollback	{ ROLLBACK; }
step check		{ SELECT fannroute.verify('items_index'); }
step recheck	{ SELECT fannroute.verify('items_index'); }

session second
step close		{ SELECT pg_advisory_lock(1); }
step open		{ SELECT pg_advisory_unlock(1); }
step more		{ SELECT add(2001, 4000); }
step delete		{ DELETE FROM items WHERE id <= 500; }

session keeper
setup			{ SET enable_sort = off; SET jit = off; }
step vacuum		{ VACUUM (TRUNCATE off) items; }
step compact	{ SELECT fannroute.compact('items_index'); }
step verify		{ SELECT fannroute.verify('items_index'); }
step count
{
	BEGIN;
	SELECT count(*), count(DISTINCT id) AS ids, min(id), max(id)
	FROM (SELECT id FROM items ORDER BY v <-> array_fill(0, ARRAY[64])::vector) AS found;
	SELECT pg_stat_get_xact_numscans('items_index'::regclass) > 0 AS routed;
	COMMIT;
}

# An insert is held half way, while others seal, merge and vacuum its first rows.
permutation delete close insert more vacuum compact verify count open count verify

# Uncommitted rows are merged, and then committed.
permutation begin insert more compact count commit count verify

# Or rolled back, and their TIDs given to other rows.
permutation begin insert compact rollback count vacuum more count verify

# verify() is held between reading the index and reading the heap.  Inserts go
# on, and VACUUM waits.
permutation insert close check more delete vacuum open count recheck
