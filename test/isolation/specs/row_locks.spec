# FOR UPDATE and UPDATE over a search, when another transaction has the rows.
# A row that was changed meanwhile is checked again (EvalPlanQual), and if it
# drops out, the next nearest takes its place.
#
# Row n lies at distance n from the query.

setup
{
	CREATE TABLE items (id int, labels int[], note text, v vector(2));
	INSERT INTO items SELECT n, ARRAY[1], 'old', ARRAY[n, 0] FROM generate_series(1, 1000) n;
	CREATE INDEX items_index ON items USING fannroute (v, labels);
	ANALYZE items;
}

teardown { DROP TABLE items; }

session writer
setup			{ BEGIN; }
step touch		{ UPDATE items SET note = 'new' WHERE id = 1; }
step relabel	{ UPDATE items SET labels = ARRAY[2] WHERE id = 2; }
step move		{ UPDATE items SET v = '[2.5,0]' WHERE id = 3; }
step delete		{ DELETE FROM items WHERE id <= 300; }
step commit		{ COMMIT; }
step rollback	{ ROLLBACK; }

session locker
setup			{ SET enable_sort = off; SET jit = off; SET fannroute.recall_target = 1; BEGIN; }
step repeatable	{ SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; }
step lock
{
	SELECT id, note, v <-> '[0,0]' AS distance FROM items WHERE labels @> ARRAY[1]
	ORDER BY distance LIMIT 3 FOR UPDATE;
}
step skip
{
	SELECT id FROM items WHERE labels @> ARRAY[1] ORDER BY v <-> '[0,0]' LIMIT 3 FOR UPDATE SKIP LOCKED;
}
step claim
{
	WITH claimed AS (
		UPDATE items SET note = note || ', claimed'
		FROM (SELECT id FROM items WHERE labels @> ARRAY[1] ORDER BY v <-> '[0,0]' LIMIT 3) AS nearest
		WHERE items.id = nearest.id RETURNING items.id, note)
	SELECT string_agg(id || ': ' || note, '; ') FILTER (WHERE id = 1) AS first, count(*) FROM claimed;
}
step routed		{ SELECT pg_stat_get_xact_numscans('items_index'::regclass) > 0 AS routed; }
teardown		{ ROLLBACK; }

permutation touch relabel move lock commit routed
permutation touch relabel move lock rollback routed
permutation delete lock commit routed
permutation delete skip commit routed
permutation touch claim commit routed
permutation touch repeatable lock commit
