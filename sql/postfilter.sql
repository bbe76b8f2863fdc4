-- What is particular to the postfilter engine: its graph, and when it gives up.
SELECT setseed(0.25);
SET fannroute.engine = postfilter;
SET fannroute.effort = 54;
SET enable_seqscan = off;

CREATE FUNCTION pg_temp.noise() RETURNS real[] LANGUAGE sql VOLATILE
  RETURN (SELECT array_agg(random_normal()) FROM generate_series(1, 8));

-- Search, and compare with a sort.  By distance, since equal vectors tie.
CREATE FUNCTION pg_temp.search(tab regclass, op text, target vector,
                               filter text DEFAULT 'true', k int DEFAULT 10)
RETURNS TABLE (engine text, fell_back bool, filled bool, recall_ok bool)
LANGUAGE plpgsql AS $$
DECLARE
  query text := format('SELECT v %s %L FROM %s WHERE %s ORDER BY 1 LIMIT %s',
                       op, target, tab, filter, k);
  sorted text := format('SELECT (v %s %L) + 0 FROM %s WHERE %s ORDER BY 1 LIMIT %s',
                        op, target, tab, filter, k);
  plan jsonb;
  got float8[];
  truth float8[];
BEGIN
  EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
  EXECUTE format('SELECT ARRAY(%s), ARRAY(%s)', query, sorted) INTO got, truth;
  RETURN QUERY
    SELECT jsonb_path_query_first(plan, '$.**.Engine') #>> '{}',
           jsonb_path_query_first(plan, '$.**."Fell Back"')::bool,
           count(*) = cardinality(truth),
           avg((distance <= truth[cardinality(truth)])::int) >= 0.9
    FROM unnest(got) distance;
END $$;

CREATE TABLE walked AS
  SELECT id, ARRAY[id % 2, 10 + id % 1000] AS labels,
         pg_temp.noise()::vector(8) AS v
  FROM generate_series(1, 8000) id;
CREATE INDEX walked_l2 ON walked USING fann_postfilter (v, labels);
SELECT fannroute.verify('walked_l2');
\set target '[1,0,-1,0,1,0,0,0]'

-- Broad filters are answered by the walk, for any k.
SELECT k, s.* FROM unnest('{1,10,200}'::int[]) k,
  pg_temp.search('walked', '<->', :'target', $$labels @> '{1}'$$, k) s;

-- It gives up on a rare label, and on a beam as wide as the segment.
SELECT * FROM pg_temp.search('walked', '<->', :'target', $$labels @> '{17}'$$);
SET fannroute.effort = 1000000;
SELECT * FROM pg_temp.search('walked', '<->', :'target');
SET fannroute.effort = 54;

-- Dead rows still lead the way.
DELETE FROM walked WHERE id % 8 = 0 OR v <-> :'target' < 1.5;
VACUUM walked;
SELECT * FROM pg_temp.search('walked', '<->', :'target');

-- Thousands of equal vectors stay reachable, and do not trap a walk.
TRUNCATE walked;
INSERT INTO walked
  SELECT id, ARRAY[id % 2],
         CASE WHEN id % 3 = 0 THEN pg_temp.noise() ELSE '{0,0,0,0,0,0,0,0}' END
  FROM generate_series(1, 9000) id;
REINDEX INDEX walked_l2;
SELECT fannroute.verify('walked_l2');
SELECT target, s.*
FROM unnest('{"[0,0,0,0,0,0,0,0]","[1,0,-1,0,1,0,0,0]","[1,1,1,1,1,1,1,1]"}'::vector[])
       target,
     pg_temp.search('walked', '<->', target, $$labels @> '{1}'$$) s;

-- Inner product, with norms from zero to very large.
DROP INDEX walked_l2;
TRUNCATE walked;
INSERT INTO walked
  SELECT id, ARRAY[id % 2],
         pg_temp.noise()::vector * array_fill((id % 100) ^ 3, '{8}')::vector
  FROM generate_series(1, 8000) id;
CREATE INDEX walked_ip ON walked USING fann_postfilter (v vector_ip_ops, labels);
SELECT fannroute.verify('walked_ip');
SELECT * FROM pg_temp.search('walked', '<#>', :'target', $$labels @> '{1}'$$);
DROP TABLE walked;

-- A build whose codes outgrow its memory.
CREATE TABLE wide AS
  SELECT id, array_agg(sin(id * (i % 7 + 1) + i))::vector(600) AS v
  FROM generate_series(1, 3000) id, generate_series(1, 600) i
  GROUP BY id;
SET maintenance_work_mem = '1MB';
CREATE INDEX wide_l2 ON wide USING fann_postfilter (v);
RESET maintenance_work_mem;
SELECT fannroute.verify('wide_l2');
SELECT s.* FROM wide, pg_temp.search('wide', '<->', v) s WHERE id = 2999;
DROP TABLE wide;

-- Tiny segments, and those on either side of needing a second level.
CREATE TABLE tiny (v vector(8));
CREATE INDEX tiny_l2 ON tiny USING fann_postfilter (v);
CREATE FUNCTION pg_temp.refill(nrows int) RETURNS regclass LANGUAGE plpgsql AS $$
BEGIN
  TRUNCATE tiny;
  INSERT INTO tiny SELECT pg_temp.noise() FROM generate_series(1, nrows);
  REINDEX INDEX tiny_l2;
  PERFORM fannroute.verify('tiny_l2');
  RETURN 'tiny';
END $$;
SELECT nrows, s.* FROM unnest('{1,2,17,256,257}'::int[]) nrows,
  pg_temp.search(pg_temp.refill(nrows), '<->', :'target') s;
DROP TABLE tiny;
