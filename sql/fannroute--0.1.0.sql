\echo Use "CREATE EXTENSION fannroute CASCADE" to load this file. \quit

-- Nothing in a schema that others can write to may stand in for a built-in.
SET LOCAL search_path = pg_catalog, pg_temp;

DO $$
DECLARE
	version text := extversion FROM pg_extension WHERE extname = 'vector';
BEGIN
	IF regexp_match(version, '^([0-9]+)[.]([0-9]+)')::integer[] < '{0,8}' THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = 'fannroute needs pgvector 0.8.0 or later',
			DETAIL = format('This database has version %s.', version),
			HINT = 'Install a newer pgvector, and run ALTER EXTENSION vector UPDATE.';
	END IF;
END
$$;

CREATE SCHEMA fannroute;
COMMENT ON SCHEMA fannroute IS 'functions and views of the fannroute extension';
GRANT USAGE ON SCHEMA fannroute TO PUBLIC;


-- Access methods

CREATE FUNCTION fannroute.router_handler(internal) RETURNS index_am_handler
	AS 'MODULE_PATHNAME', 'fann_router_handler' LANGUAGE C;
COMMENT ON FUNCTION fannroute.router_handler IS 'handler of the fannroute access method';

CREATE FUNCTION fannroute.engine_handler(internal) RETURNS index_am_handler
	AS 'MODULE_PATHNAME', 'fann_engine_handler' LANGUAGE C;
COMMENT ON FUNCTION fannroute.engine_handler IS 'handler of the access methods of single engines';

-- Operator classes go in pgvector's schema, which its users have on their path.
-- An operator's strategy number is its FannMetric.
DO $$
DECLARE
	method record;
	class record;
BEGIN
	FOR method IN
		SELECT * FROM (VALUES
			('fannroute', 'router_handler', 'several engines'),
			('fann_prefilter', 'engine_handler', 'a scan of the matches'),
			('fann_ivf', 'engine_handler', 'inverted lists of 1-bit codes'),
			('fann_postfilter', 'engine_handler', 'an HNSW graph'),
			('fann_ivfpq', 'engine_handler', 'inverted lists of product-quantized codes'),
			('fann_ung', 'engine_handler', 'a graph per label set, linked by containment'),
			('fann_sieve', 'engine_handler', 'an HNSW graph per frequent filter'),
			('fann_acorn', 'engine_handler', 'a dense graph that is walked through the matches'),
			('fann_acorn1', 'engine_handler', 'a graph that is walked two hops at a time'),
			('fann_filtered_vamana', 'engine_handler', 'a graph that is built label by label'),
			('fann_stitched_vamana', 'engine_handler', 'a graph stitched from one per label'),
			('fann_nhq', 'engine_handler', 'a graph under a distance that counts labels'),
			('fann_caps', 'engine_handler', 'cells that are split by frequent labels')
		) AS methods (name, handler, means)
	LOOP
		EXECUTE format('CREATE ACCESS METHOD %I TYPE INDEX HANDLER fannroute.%I',
			method.name, method.handler);
		EXECUTE format('COMMENT ON ACCESS METHOD %I IS %L',
			method.name, 'filtered vector search by ' || method.means);

		EXECUTE format($sql$
			CREATE OPERATOR CLASS @extschema:vector@.filter_ops
				DEFAULT FOR TYPE anyelement USING %1$I AS STORAGE anyelement;
			COMMENT ON OPERATOR CLASS @extschema:vector@.filter_ops USING %1$I
				IS 'a column to filter by';
			COMMENT ON OPERATOR FAMILY @extschema:vector@.filter_ops USING %1$I
				IS 'a column to filter by'$sql$, method.name);

		FOR class IN
			SELECT * FROM (VALUES ('vector'), ('halfvec')) AS types (type),
				(VALUES ('l2', 1, '<->'), ('ip', 2, '<#>'), ('cosine', 3, '<=>'))
					AS metrics (metric, strategy, operator)
		LOOP
			EXECUTE format($sql$
				CREATE OPERATOR CLASS @extschema:vector@.%1$I %2$s
					FOR TYPE @extschema:vector@.%3$I USING %4$I AS
					OPERATOR %5$s @extschema:vector@.%6$s
						(@extschema:vector@.%3$I, @extschema:vector@.%3$I)
						FOR ORDER BY pg_catalog.float_ops;
				COMMENT ON OPERATOR CLASS @extschema:vector@.%1$I USING %4$I
					IS 'a %3$s to order by %6$s';
				COMMENT ON OPERATOR FAMILY @extschema:vector@.%1$I USING %4$I
					IS 'a %3$s to order by %6$s'$sql$,
				format('%s_%s_ops', class.type, class.metric),
				CASE class.metric WHEN 'l2' THEN 'DEFAULT' END,
				class.type, method.name, class.strategy, class.operator);
		END LOOP;
	END LOOP;
END
$$;


-- Maintenance

CREATE FUNCTION fannroute.compact(index regclass) RETURNS void
	AS 'MODULE_PATHNAME', 'fann_compact_index' LANGUAGE C STRICT;
COMMENT ON FUNCTION fannroute.compact IS 'merge an index into as few segments as it can, and fit sieve to the filters queried';

CREATE FUNCTION fannroute.calibrate(index regclass) RETURNS void
	AS 'MODULE_PATHNAME', 'fann_calibrate_index' LANGUAGE C STRICT;
COMMENT ON FUNCTION fannroute.calibrate IS 'measure an index''s rows of fannroute.benchmark again';

CREATE FUNCTION fannroute.verify(index regclass) RETURNS void
	AS 'MODULE_PATHNAME', 'fann_verify_index' LANGUAGE C STRICT;
COMMENT ON FUNCTION fannroute.verify IS 'check an index against itself and its table';


-- Statistics

CREATE VIEW fannroute.indexes AS
	SELECT c.oid::pg_catalog.regclass AS index_name
	FROM pg_catalog.pg_class c JOIN pg_catalog.pg_am am ON am.oid = c.relam
	WHERE c.relkind = 'i' AND am.amhandler IN
		('fannroute.router_handler'::pg_catalog.regproc, 'fannroute.engine_handler'::pg_catalog.regproc);
COMMENT ON VIEW fannroute.indexes IS 'internal: the indexes that use fannroute''s access methods';

CREATE FUNCTION fannroute.statistics(index regclass)
	RETURNS TABLE (engines text[], dimensions integer, live_rows bigint,
		dead_rows bigint, tail_rows bigint, unmerged_rows bigint, segments integer,
		lid_mean real, lid_median real, lid_stddev real, contrast_median real,
		contrast_trimmed_mean real, contrast_p95 real, label_cardinality bigint,
		label_sets bigint, label_entropy real, labels_per_row real,
		distribution_factor real, correlation_ratio real,
		normalized_correlation_ratio real, format_version integer)
	AS 'MODULE_PATHNAME', 'fann_index_statistics' LANGUAGE C STRICT STABLE ROWS 1;
COMMENT ON FUNCTION fannroute.statistics IS 'internal: an index''s row of fannroute.index_stats';

CREATE VIEW fannroute.index_stats AS
	SELECT * FROM fannroute.indexes, fannroute.statistics(index_name);
COMMENT ON VIEW fannroute.index_stats IS 'the state of each index, and features of its data';
GRANT SELECT ON fannroute.index_stats TO PUBLIC;

CREATE FUNCTION fannroute.query_features(query text)
	RETURNS TABLE (index_name regclass, predicate text, labels integer,
		selectivity real, min_frequency real, max_frequency real,
		mean_frequency real, cooccurrence real)
	AS 'MODULE_PATHNAME', 'fann_query_features' LANGUAGE C STRICT ROWS 1;
COMMENT ON FUNCTION fannroute.query_features IS 'run a query read-only, and show the features of each of its scans';

CREATE FUNCTION fannroute.measure_recall(query text, OUT recall double precision,
		OUT routed_ms double precision, OUT exact_ms double precision,
		OUT routed_rows bigint, OUT exact_rows bigint)
	AS 'MODULE_PATHNAME', 'fann_measure_recall' LANGUAGE C STRICT;
COMMENT ON FUNCTION fannroute.measure_recall IS 'run a query read-only, routed and exact, and compare the answers';

CREATE FUNCTION fannroute.why(query text)
	RETURNS TABLE (relation regclass, routed boolean, cause text, remedy text)
	AS 'MODULE_PATHNAME', 'fann_why' LANGUAGE C STRICT ROWS 2;
COMMENT ON FUNCTION fannroute.why IS 'plan a query, and tell what keeps it from being routed or fast';


-- Table B: what each index measured, with the superuser's edits laid over it

CREATE FUNCTION fannroute.measurements(index regclass)
	RETURNS TABLE (segment integer, predicate text, band integer, engine text,
		effort integer, recall real, margin real, qps real, matches real,
		queries integer, fell_back real, calibration bigint, entry integer)
	AS 'MODULE_PATHNAME', 'fann_index_measurements' LANGUAGE C STRICT STABLE ROWS 200;
COMMENT ON FUNCTION fannroute.measurements IS 'internal: an index''s rows of fannroute.benchmark, unedited';

-- src/router/edits.c reads these columns by position.
CREATE TABLE fannroute.benchmark_edits (
	calibration bigint,
	entry integer,
	deleted boolean NOT NULL,
	predicate text NOT NULL,
	band integer NOT NULL,
	engine text NOT NULL,
	effort integer NOT NULL,
	recall real NOT NULL,
	margin real NOT NULL,
	qps real NOT NULL,
	PRIMARY KEY (calibration, entry)
);
COMMENT ON TABLE fannroute.benchmark_edits IS 'internal: the edited rows of fannroute.benchmark';

CREATE VIEW fannroute.benchmark AS
	SELECT index_name, m.segment,
		coalesce(e.predicate, m.predicate) AS predicate,
		coalesce(e.band, m.band) AS band,
		coalesce(e.engine, m.engine) AS engine,
		coalesce(e.effort, m.effort) AS effort,
		coalesce(e.recall, m.recall) AS recall,
		coalesce(e.margin, m.margin) AS margin,
		coalesce(e.qps, m.qps) AS qps,
		m.matches, m.queries, m.fell_back, calibration, entry
	FROM fannroute.indexes
		CROSS JOIN fannroute.measurements(index_name) m
		LEFT JOIN fannroute.benchmark_edits e USING (calibration, entry)
	WHERE e.deleted IS NOT TRUE;
COMMENT ON VIEW fannroute.benchmark IS 'the recall and speed of each engine and effort, which the router chooses by';
GRANT SELECT ON fannroute.benchmark TO PUBLIC;

CREATE FUNCTION fannroute.record_edit() RETURNS trigger
	LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	IF TG_OP = 'DELETE' THEN
		NEW := OLD;
	ELSIF (NEW.index_name, NEW.segment, NEW.matches, NEW.queries, NEW.fell_back, NEW.calibration, NEW.entry)
		IS DISTINCT FROM
		(OLD.index_name, OLD.segment, OLD.matches, OLD.queries, OLD.fell_back, OLD.calibration, OLD.entry)
	THEN
		RAISE feature_not_supported USING
			MESSAGE = 'cannot update this column of fannroute.benchmark',
			HINT = 'Only predicate, band, engine, effort, recall, margin and qps can be edited.';
	ELSIF NEW.recall <> OLD.recall AND NEW.margin = OLD.margin THEN
		NEW.margin := 0;	-- it was the margin of the measured recall
	END IF;
	DELETE FROM fannroute.benchmark_edits
		WHERE (calibration, entry) = (OLD.calibration, OLD.entry);
	INSERT INTO fannroute.benchmark_edits
		VALUES (OLD.calibration, OLD.entry, TG_OP = 'DELETE', NEW.predicate,
			NEW.band, NEW.engine, NEW.effort, NEW.recall, NEW.margin, NEW.qps);
	RETURN NEW;
END
$$;
COMMENT ON FUNCTION fannroute.record_edit IS 'internal: keeps an edit of fannroute.benchmark';
CREATE TRIGGER record_edit INSTEAD OF UPDATE OR DELETE ON fannroute.benchmark
	FOR EACH ROW EXECUTE FUNCTION fannroute.record_edit();
COMMENT ON TRIGGER record_edit ON fannroute.benchmark IS 'internal: makes the view editable';

CREATE FUNCTION fannroute.forget_old_edits() RETURNS trigger
	LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	-- An index that cannot be read just now, such as a locked one, may own any edit.
	DELETE FROM fannroute.benchmark_edits
		WHERE calibration NOT IN
			(SELECT calibration FROM fannroute.indexes, fannroute.measurements(index_name))
		AND NOT EXISTS (TABLE fannroute.indexes EXCEPT SELECT index_name FROM fannroute.index_stats);
	RETURN NULL;
END
$$;
COMMENT ON FUNCTION fannroute.forget_old_edits IS 'internal: drops the edits of calibrations that are gone';
CREATE TRIGGER forget_old_edits BEFORE UPDATE OR DELETE ON fannroute.benchmark
	FOR EACH STATEMENT EXECUTE FUNCTION fannroute.forget_old_edits();
COMMENT ON TRIGGER forget_old_edits ON fannroute.benchmark IS 'internal: tidies up before each edit';

CREATE FUNCTION fannroute.announce_change() RETURNS trigger
	AS 'MODULE_PATHNAME', 'fann_announce_change' LANGUAGE C;
COMMENT ON FUNCTION fannroute.announce_change IS 'internal: has every session read a table again';
CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
	ON fannroute.benchmark_edits
	FOR EACH STATEMENT EXECUTE FUNCTION fannroute.announce_change();
COMMENT ON TRIGGER announce_change ON fannroute.benchmark_edits IS 'internal: makes edits take effect';


-- The router's networks: those that the library ships, and those trained for an index

CREATE FUNCTION fannroute.shipped_models()
	RETURNS TABLE (engine text, version integer, weights real[])
	AS 'MODULE_PATHNAME', 'fann_shipped_models' LANGUAGE C STABLE ROWS 11;
COMMENT ON FUNCTION fannroute.shipped_models IS 'internal: the library''s rows of fannroute.models';

-- src/router/models.c reads and writes these columns by position.
CREATE TABLE fannroute.trained_models (
	index_oid oid,
	engine text,
	version integer NOT NULL,
	trained_at timestamptz NOT NULL,
	weights real[] NOT NULL,
	PRIMARY KEY (index_oid, engine, trained_at)	-- a subscriber may have the same OID
);
COMMENT ON TABLE fannroute.trained_models IS 'internal: the rows of fannroute.models that fannroute.train() made';
CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
	ON fannroute.trained_models
	FOR EACH STATEMENT EXECUTE FUNCTION fannroute.announce_change();
COMMENT ON TRIGGER announce_change ON fannroute.trained_models IS 'internal: makes training take effect';

CREATE VIEW fannroute.models WITH (security_barrier) AS
	SELECT NULL::pg_catalog.regclass AS index_name, engine, NULL::timestamptz AS trained_at, weights
	FROM fannroute.shipped_models()
	UNION ALL
	SELECT index_name, engine, trained_at, weights
	FROM fannroute.trained_models JOIN fannroute.index_stats ON index_name = index_oid
	WHERE version IN (SELECT version FROM fannroute.shipped_models());
COMMENT ON VIEW fannroute.models IS 'the networks that predict each engine''s recall';
GRANT SELECT ON fannroute.models TO PUBLIC;

CREATE FUNCTION fannroute.train(index regclass, queries regclass DEFAULT NULL, only_engine text DEFAULT NULL)
	RETURNS TABLE (engine text, queries_used integer, old_error real, new_error real, kept boolean)
	AS 'MODULE_PATHNAME', 'fann_train_index' LANGUAGE C ROWS 1;
COMMENT ON FUNCTION fannroute.train IS 'fit networks to an index, and keep those that do better on held-out queries';

CREATE FUNCTION fannroute.untrain(index regclass) RETURNS void
	AS 'MODULE_PATHNAME', 'fann_untrain_index' LANGUAGE C STRICT;
COMMENT ON FUNCTION fannroute.untrain IS 'have an index use the shipped networks again';

CREATE FUNCTION fannroute.lessons(index regclass, queries regclass DEFAULT NULL, only_engine text DEFAULT NULL)
	RETURNS TABLE (query integer, engine text, effort integer, seconds real, recall real, inputs real[])
	AS 'MODULE_PATHNAME', 'fann_index_lessons' LANGUAGE C;
COMMENT ON FUNCTION fannroute.lessons IS 'internal: what fannroute.train() would learn from, for making the shipped networks';

CREATE FUNCTION fannroute.fit(examples real[], seed integer) RETURNS real[]
	AS 'MODULE_PATHNAME', 'fann_fit' LANGUAGE C STRICT IMMUTABLE;
COMMENT ON FUNCTION fannroute.fit IS 'internal: the weights of a new network, fitted to rows of inputs and a recall';
REVOKE ALL ON FUNCTION fannroute.lessons, fannroute.fit FROM PUBLIC;
