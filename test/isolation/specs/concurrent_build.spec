# Writes between the phases of a concurrent build.  The second pass adds every
# row that the index does not report, so all must be reported: those in the
# tail, those sealed meanwhile, and those with no vector.

setup
{
	CREATE TABLE items (id int, note int, v vector(64)) WITH (autovacuum_enabled = off, fillfactor = 80);
	CREATE FUNCTION add(first int, last int) RETURNS void BEGIN ATOMIC
		INSERT INTO items
		SELECT n, 0, CASE WHEN n % 50 <> 0 THEN n || array_fill(0, ARRAY[63]) END
		FROM generate_series(first, last) n;
	END;
	-- The build waits here: for lock 1 in its first pass, and lock 2 in its second.
	CREATE FUNCTION gate(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
		IF id IN (501, 1501) AND current_setting('application_name') LIKE '%/builder' THEN
			PERFORM pg_advisory_xact_lock_shared(1 + id / 1000);
		END IF;
		RETURN id % 2;
	END $$;
	SELECT add(1, 1000);
}

teardown
{
	DROP TABLE items CASCADE;
	DROP FUNCTION gate;
}

session builder
step create		{ CREATE INDEX CONCURRENTLY items_index ON items USING fannroute (v, gate(id)); }
step reindex	{ REINDEX INDEX CONCURRENTLY items_index; }
step verify		{ SELECT fannroute.verify('items_index'); }

session writer
setup			{ SET enable_sort = off; SET jit = off; }
step index		{ CREATE INDEX items_index ON items USING fannroute (v, gate(id)); }
step close		{ SELECT pg_advisory_lock(1), pg_advisory_lock(2); }
step early
{
	SELECT add(1001, 2000);
	UPDATE items SET note = 1 WHERE id % 10 = 1;
	UPDATE items SET v = v + v WHERE id % 10 = 2;
	DELETE FROM items WHERE id <= 100;
}
step open1		{ SELECT pg_advisory_unlock(1); }
step late
{
	SELECT add(2001, 4000);
	UPDATE items SET note = 2 WHERE id % 10 = 1;
	UPDATE items SET v = v + v WHERE id % 10 = 3;
	DELETE FROM items WHERE id <= 200;
}
step open2		{ SELECT pg_advisory_unlock(2); }
step count
{
	BEGIN;
	SELECT count(*), count(DISTINCT id) AS ids, min(id), max(id)
	FROM (SELECT id FROM items ORDER BY v <-> array_fill(0, ARRAY[64])::vector) AS found;
	SELECT pg_stat_get_xact_numscans('items_index'::regclass) > 0 AS routed;
	COMMIT;
}

permutation close create early open1 late open2 verify count
permutation index close reindex early open1 late open2 verify count
