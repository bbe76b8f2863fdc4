# A REPEATABLE READ snapshot keeps its answer through HOT updates, builds,
# merges and VACUUM.
#
# Row n lies at distance n from the query.

setup
{
	CREATE TABLE items (id int, note text, v vector(2)) WITH (autovacuum_enabled = off, fillfactor = 40);
	INSERT INTO items SELECT n, 'old', ARRAY[n, 0] FROM generate_series(1, 1000) n;
}

teardown { DROP TABLE items; }

session reader
setup			{ SET enable_sort = off; SET jit = off; SET fannroute.recall_target = 1; }
step begin		{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step search		{ SELECT id, note FROM items ORDER BY v <-> '[0,0]' LIMIT 3; }
step routed		{ SELECT pg_stat_get_xact_numscans('items_index'::regclass) > 0 AS routed; }
step commit		{ COMMIT; }

session writer
step index		{ CREATE INDEX items_index ON items USING fannroute (v); }
step touch		{ UPDATE items SET note = 'new' WHERE id <= 2; }
step move		{ UPDATE items SET v = '[5000,0]' WHERE id = 1; }
step delete		{ DELETE FROM items WHERE id BETWEEN 3 AND 600; }
step vacuum		{ VACUUM items; }
step compact	{ SELECT fannroute.compact('items_index'); }
step reindex	{ REINDEX INDEX items_index; }
step verify		{ SELECT fannroute.verify('items_index'); }

# HOT chains, whose roots the index keeps.
permutation index begin touch touch vacuum search routed commit vacuum search verify

# A build must include the rows that only the old snapshot sees.
permutation index begin move delete reindex search routed commit search verify

# So must a merge.
permutation index begin move delete vacuum compact search routed commit vacuum search verify

# A chain with two vectors is indexed by its last, so the old snapshot may not use the index.
permutation begin touch move index search routed commit begin search routed commit verify
