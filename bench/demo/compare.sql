-- Recall, rows returned and time, beside pgvector.

\echo '== Beside pgvector'
\echo
\set ECHO queries
\timing on
CREATE INDEX ON items USING hnsw (embedding vector_cosine_ops);
CREATE INDEX ON items USING gin (labels);
\timing off
\set ECHO none
\echo
\echo 'Running the same searches in four ways...'

-- A held-out vector, and a filter made from the labels of some other row.
SELECT setseed(0.5) \gset
CREATE TABLE queries AS
  WITH donors AS (
    SELECT h.id, h.embedding, i.labels, array_sample(i.labels, 2) AS pair
    FROM held_out h,
         LATERAL (SELECT labels FROM items WHERE h.id IS NOT NULL ORDER BY random() LIMIT 1) i)
  SELECT id, embedding, f.*
  FROM donors,
       LATERAL (VALUES ('AND', pair), ('OR', pair), ('equality', labels)) f (filter, labels);

-- Distances rather than ids, so that a tie does not count as a miss.
CREATE FUNCTION nearest(q queries) RETURNS float8[] LANGUAGE plpgsql AS $$
BEGIN
  CASE q.filter
    WHEN 'AND' THEN
      RETURN ARRAY(SELECT embedding <=> q.embedding FROM items
                   WHERE labels @> q.labels ORDER BY 1 LIMIT 10);
    WHEN 'OR' THEN
      RETURN ARRAY(SELECT embedding <=> q.embedding FROM items
                   WHERE labels && q.labels ORDER BY 1 LIMIT 10);
    WHEN 'equality' THEN
      RETURN ARRAY(SELECT embedding <=> q.embedding FROM items
                   WHERE labels = q.labels ORDER BY 1 LIMIT 10);
  END CASE;
END $$;

CREATE TABLE answers (
  position serial, method text, filter text, id int, distances float8[], ms float8);

-- Answer every query under the current settings.  The first pass only warms the cache.
CREATE PROCEDURE measure(method text) LANGUAGE plpgsql AS $$
DECLARE
  q queries;
  started timestamptz;
  distances float8[];
  ms float8;
BEGIN
  DISCARD PLANS;
  PERFORM nearest(queries) FROM queries;
  FOR q IN TABLE queries LOOP
    started := clock_timestamp();
    distances := nearest(q);
    ms := 1000 * extract(epoch FROM clock_timestamp() - started);
    INSERT INTO answers VALUES (DEFAULT, method, q.filter, q.id, distances, ms);
  END LOOP;
END $$;

-- Plan once, as for a prepared statement.  Turning a plan off can add enough
-- cost to start the JIT.
SET plan_cache_mode = force_generic_plan;
SET jit = off;
CALL measure('fannroute');

SET fannroute.enable = off;
SET enable_sort = off;
CALL measure('pgvector HNSW');
SET hnsw.iterative_scan = strict_order;
CALL measure('pgvector HNSW, iterative');

RESET enable_sort;
SET enable_indexscan = off;
SET enable_seqscan = off;
CALL measure('exact: GIN and sort');

SELECT count(*) AS searches FROM held_out \gset
\echo
\echo 'Means of' :searches 'searches for 10 neighbors, timed inside the server.'
\echo 'Some filters have fewer than 10 matches, so a full answer is as long as the exact one.'
\echo
SELECT a.filter, a.method,
       round(avg(hits.n::numeric / cardinality(truth.distances)), 3) AS recall,
       round(avg(cardinality(a.distances)), 1) AS "rows returned",
       round(avg(a.ms)::numeric, 2) AS ms
FROM answers a
JOIN answers truth ON (truth.filter, truth.id) = (a.filter, a.id) AND truth.method LIKE 'exact%',
LATERAL (SELECT count(*) FROM unnest(a.distances) d WHERE d <= ANY (truth.distances)) hits (n)
GROUP BY a.filter, a.method
ORDER BY a.filter, min(a.position);
