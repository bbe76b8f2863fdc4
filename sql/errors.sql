-- Bad input gets an error that names the cause.
\set SHOW_CONTEXT never
CREATE TABLE t (id int, v vector(3), unsized vector, s sparsevec(3), doc xml, labels int[]);
INSERT INTO t (id, v, labels) SELECT n, ARRAY[n, 1, 2], ARRAY[n % 3] FROM generate_series(1, 300) n;
ANALYZE t;

-- Columns
CREATE INDEX ON t USING fannroute (labels, v);
CREATE INDEX ON t USING fannroute (s);
CREATE INDEX ON t USING fannroute (unsized);
CREATE INDEX ON t USING fannroute (v, doc);
CREATE INDEX ON t USING fannroute (v, v);
CREATE INDEX ON t USING fannroute (v halfvec_l2_ops);
CREATE INDEX ON t USING fannroute (v vector_l1_ops);
CREATE INDEX ON t USING fannroute (v DESC);
CREATE INDEX ON t USING fannroute (v) INCLUDE (id);
CREATE UNIQUE INDEX ON t USING fannroute (v);

-- Options
CREATE INDEX ON t USING fannroute (v) WITH (m = 16);
CREATE INDEX ON t USING fann_ivf (v) WITH (engines = 'ivf');
CREATE INDEX ON t USING fannroute (v) WITH (engines = '');
CREATE INDEX ON t USING fannroute (v) WITH (engines = 'ivf,,prefilter');
CREATE INDEX i ON t USING fannroute (v, labels) WITH (engines = ' IVF, ivf ');
-- These hints list the engines.
\set VERBOSITY terse
CREATE INDEX ON t USING fannroute (v) WITH (engines = 'ivf,nonesuch');
ALTER INDEX i SET (engines = 'nonesuch');
SET fannroute.engine = nonesuch;
\set VERBOSITY default

-- Settings
SET fannroute.recall_target = 95;
SET fannroute.effort = -1;
SET fannroute.recall = 0.9;

-- Queries
SET enable_sort = off;
SELECT id FROM t ORDER BY v <-> '[1,2]' LIMIT 1;
SELECT id FROM t ORDER BY v <-> '[1,2,3]' LIMIT -1;
SELECT id FROM t ORDER BY v <-> '[1,2,3]' LIMIT 5 OFFSET -1;
SELECT id FROM t WHERE 1 / (id - 2) < 9 ORDER BY v <-> '[1,2,3]' LIMIT 5;
SET fannroute.engine = postfilter;
SELECT id FROM t ORDER BY v <-> '[1,2,3]' LIMIT 1;
RESET fannroute.engine;

-- A row may have 100,000 labels, and no more.
INSERT INTO t (id, v, labels) VALUES (-1, '[0,0,0]', ARRAY(SELECT generate_series(1, 100000)));
INSERT INTO t (id, v, labels) VALUES (-2, '[0,0,0]', ARRAY(SELECT generate_series(1, 100001)));
SELECT id FROM t WHERE labels @> '{7,99999}' ORDER BY v <-> '[1,2,3]' LIMIT 5;
SELECT fannroute.compact('i'), fannroute.verify('i');
SELECT id FROM t WHERE labels @> '{7,99999}' ORDER BY v <-> '[1,2,3]' LIMIT 5;

-- A column may lose its declared dimensions, but the index keeps them.
ALTER TABLE t ALTER v TYPE vector;
INSERT INTO t (v) VALUES ('[1,2]');
SELECT id FROM t ORDER BY v <-> '[9,1,2]' LIMIT 1;

-- Functions
CREATE INDEX btree ON t (id);
CREATE TABLE parts (id int, v vector(3)) PARTITION BY HASH (id);
CREATE INDEX parts_index ON parts USING fannroute (v);
UPDATE t SET unsized = '[1]';
CREATE INDEX CONCURRENTLY invalid ON t USING fannroute ((unsized::vector(2)));
SELECT fannroute.compact('t');
SELECT fannroute.calibrate('btree');
SELECT fannroute.verify('parts_index');
SELECT fannroute.compact('invalid');
SELECT fannroute.verify(0);
SELECT relname, (SELECT count(*) FROM fannroute.statistics(oid)) AS described
FROM pg_class WHERE relname IN ('t', 'i', 'btree', 'parts_index', 'invalid') ORDER BY 1;

-- A partitioned index is never built, so its first partition brings the error.
CREATE INDEX ON parts USING fannroute (id, v);
CREATE TABLE part PARTITION OF parts FOR VALUES WITH (MODULUS 1, REMAINDER 0);

-- No operator class of ours is malformed.
SELECT bool_and(amvalidate(c.oid))
FROM pg_opclass c JOIN pg_am am ON am.oid = opcmethod WHERE amname ^@ 'fann';

DROP TABLE t, parts;
