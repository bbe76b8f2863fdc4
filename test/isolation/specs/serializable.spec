# A search reads more than the rows that it returns: any nearer row would have
# changed its answer.  So write skew through searches must be refused.

setup
{
	CREATE TABLE items (id int, labels int[], v vector(2));
	INSERT INTO items SELECT n, ARRAY[n % 2], ARRAY[n, 0] FROM generate_series(10, 1000) n;
	CREATE INDEX items_index ON items USING fannroute (v, labels);
}

teardown { DROP TABLE items; }

session one
setup
{
	SET enable_sort = off; SET jit = off; SET fannroute.recall_target = 1;
	BEGIN ISOLATION LEVEL SERIALIZABLE;
}
step search1	{ SELECT id FROM items WHERE labels @> ARRAY[1] ORDER BY v <-> '[0,0]' LIMIT 1; }
step nothing1	{ SELECT id FROM items WHERE labels @> ARRAY[7] ORDER BY v <-> '[0,0]' LIMIT 1; }
step routed		{ SELECT pg_stat_get_xact_numscans('items_index'::regclass) > 0 AS routed; }
step insert1	{ INSERT INTO items VALUES (1, ARRAY[0, 8], '[1,0]'); }
step delete1	{ DELETE FROM items WHERE ctid = '(0,1)'; }
step commit1	{ COMMIT; }

session two
setup
{
	SET enable_sort = off; SET jit = off; SET fannroute.recall_target = 1;
	BEGIN ISOLATION LEVEL SERIALIZABLE;
}
step search2	{ SELECT id FROM items WHERE labels @> ARRAY[0] ORDER BY v <-> '[0,0]' LIMIT 1; }
step nothing2	{ SELECT id FROM items WHERE labels @> ARRAY[8] ORDER BY v <-> '[0,0]' LIMIT 1; }
step insert2	{ INSERT INTO items VALUES (2, ARRAY[1, 7], '[2,0]'); }
step delete2	{ DELETE FROM items WHERE ctid = '(0,2)'; }
step commit2	{ COMMIT; }

# Each adds a row that the other would have found, after or before the search.
permutation search1 routed search2 insert1 insert2 commit1 commit2
permutation insert1 insert2 search1 routed search2 commit1 commit2

# Though neither found any row.
permutation nothing1 routed nothing2 insert1 insert2 commit1 commit2

# Each deletes the row that the other found.
permutation search1 routed search2 delete1 delete2 commit1 commit2

# A dependency in one direction is no anomaly.
permutation search1 routed insert2 commit2 search1 commit1
