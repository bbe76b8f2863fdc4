# A scan is stopped between two of its searches, while the segments that it
# began with are merged away and their pages and TIDs are reused.
#
# Rows n and -n lie at distance n from the query.

setup
{
	CREATE TABLE items (id int, v vector(64)) WITH (autovacuum_enabled = off);
	CREATE FUNCTION add(first int, last int) RETURNS void BEGIN ATOMIC
		INSERT INTO items
		SELECT n, n || array_fill(0, ARRAY[63]) FROM generate_series(first, last) n;
	END;
	CREATE FUNCTION gate(id int) RETURNS bool STABLE LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM pg_advisory_xact_lock_shared(1);
		RETURN id % 400 = 0;
	END $$;
	CREATE VIEW nearest AS
		SELECT abs(id) FROM items WHERE gate(id)
		ORDER BY v <-> array_fill(0, ARRAY[64])::vector LIMIT 4;
	SELECT add(1, 1000);
	CREATE INDEX items_index ON items USING fannroute (v);
	DO $$ BEGIN PERFORM add(1001, 2000); END $$;
}

teardown
{
	DROP TABLE items CASCADE;
	DROP FUNCTION gate;
}

session reader
setup			{ SET enable_sort = off; SET jit = off; SET fannroute.recall_target = 1; }
step begin		{ BEGIN; }
step search		{ TABLE nearest; }
step declare	{ DECLARE c CURSOR FOR TABLE nearest; }
step fetch		{ FETCH 2 FROM c; }
step routed		{ SELECT pg_stat_get_xact_numscans('items_index'::regclass) > 0 AS routed; }
step commit		{ COMMIT; }

session writer
step close		{ SELECT pg_advisory_lock(1); }
step open		{ SELECT pg_advisory_unlock(1); }
step insert		{ SELECT add(-900, -1); }
step thin		{ DELETE FROM items WHERE id % 400 <> 0 OR id = 800; }
step vacuum		{ VACUUM (TRUNCATE off) items; }
step compact	{ SELECT fannroute.compact('items_index'); }
step verify		{ SELECT fannroute.verify('items_index'); }

# The scan sees none of the new rows; the next sees them.
permutation begin close search insert compact insert compact open routed search commit verify

# Rows deleted after it began are still its own.
permutation begin close search thin vacuum compact open routed search commit verify

# Rows deleted before it began vanish from under it, and new ones take their TIDs.
permutation thin begin close search vacuum insert compact open routed commit verify

# Likewise for a cursor.
permutation thin begin declare fetch vacuum insert compact fetch routed commit verify
