# PostgreSQL looks for readers before it calls the index.  A search that starts
# after that, and ends before the row is in the index, must still conflict.

setup
{
	-- The index calls this in between, to hash the row's filter value.
	CREATE FUNCTION gate(box, int8) RETURNS int8 IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM pg_advisory_xact_lock_shared(1);
		RETURN 0;
	END $$;
	CREATE FUNCTION hash(box) RETURNS int4 IMMUTABLE RETURN 0;
	CREATE OPERATOR CLASS gate_ops DEFAULT FOR TYPE box USING hash AS
		OPERATOR 1 =, FUNCTION 1 hash(box), FUNCTION 2 gate(box, int8);

	CREATE TABLE items (id int, v vector(2), gated box);
	INSERT INTO items SELECT n, ARRAY[n, 0] FROM generate_series(10, 1000) n;
	CREATE INDEX items_index ON items USING fannroute (v, gated);
}

teardown
{
	DROP TABLE items;
	DROP OPERATOR FAMILY gate_ops USING hash;
	DROP FUNCTION gate, hash;
}

session one
setup
{
	SET enable_sort = off; SET jit = off; SET fannroute.recall_target = 1;
	BEGIN ISOLATION LEVEL SERIALIZABLE;
}
step search1	{ SELECT id FROM items ORDER BY v <-> '[0,0]' LIMIT 1; }
step insert1	{ INSERT INTO items VALUES (1, '[1,0]', '(0,0),(1,1)'); }
step commit1	{ COMMIT; }

session two
setup
{
	SET enable_sort = off; SET jit = off; SET fannroute.recall_target = 1;
	BEGIN ISOLATION LEVEL SERIALIZABLE;
}
step close		{ SELECT pg_advisory_lock(1); }
step search2	{ SELECT id FROM items ORDER BY v <-> '[0,0]' LIMIT 1; }
step insert2	{ INSERT INTO items VALUES (2, '[2,0]'); }
step open		{ SELECT pg_advisory_unlock(1); }
step commit2	{ COMMIT; }

permutation search1 close insert1 search2 insert2 open commit1 commit2
