-- Nothing here locks or alters an attached table, its trigger or its index: Dibs's role may not own
-- them, and the application keeps writing during the upgrade.

-- The attached columns. The setting `attached` lists their labels. It is '' when there are none but
-- dibs.claims must not be used either: dibs.claims is empty then, and dibs.claimed_keys raises an error.
CREATE TABLE dibs.sources (
  id INT PRIMARY KEY,
  -- Schema, table and column, unquoted.
  path TEXT[] NOT NULL,
  -- SQL with qualified functions, operators and types.
  predicate TEXT,
  namespace TEXT COLLATE "C" NOT NULL DEFAULT '',
  namespace_column TEXT CHECK (namespace_column IS NULL OR namespace = ''),
  -- False if release 0.1.0 attached it. Only the table's owner can add the index.
  has_fold_index BOOLEAN NOT NULL DEFAULT true,
  -- The first source has the names that release 0.1.0 gave its only one.
  trigger_name TEXT NOT NULL
    GENERATED ALWAYS AS ('dibs_feed' || coalesce('_' || nullif(id, 1)::TEXT, '')) STORED,
  function_name TEXT NOT NULL
    GENERATED ALWAYS AS ('feed_attached' || coalesce('_' || nullif(id, 1)::TEXT, '')) STORED
);

INSERT INTO dibs.sources (id, path, has_fold_index)
SELECT 1, parse_ident(value), false FROM dibs.settings WHERE name = 'attached' AND value <> '';

-- The tables that the change feed tracks: the sources, or dibs.claims with a NULL id.
CREATE FUNCTION dibs.list_tracked_columns()
RETURNS TABLE (source_id INT, path TEXT[], namespace_column TEXT, version XID) LANGUAGE sql STABLE AS $$
  SELECT id, path, namespace_column, xmin FROM dibs.sources
  UNION ALL SELECT NULL, '{dibs,claims,key}', NULL, NULL WHERE NOT EXISTS (SELECT FROM dibs.sources)
$$;

-- Changes with everything that can alter the keys without a feed entry (TRUNCATE, a rewrite, an
-- added or removed partition, an altered source, column, enum label or trigger), and with every
-- input of dibs.get_filter_mode. The filter ignores predicates, so their columns are not included.
CREATE FUNCTION dibs.compute_fingerprint() RETURNS TEXT LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (
    SELECT encode(sha256(textsend(concat(string_agg(concat_ws(' ', path, version, relid, is_detach_pending,
      (SELECT relfilenode FROM pg_class WHERE oid = relid),
      (SELECT xmin FROM pg_attribute WHERE attrelid = relid AND attname = path[3]::NAME),
      (SELECT concat(xmin, ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = atttypid ORDER BY oid))
        FROM pg_attribute WHERE attrelid = relid AND attname = namespace_column::NAME),
      ARRAY(
        SELECT concat_ws(' ', oid, xmin, tgenabled) FROM pg_trigger
        WHERE tgrelid = relid AND starts_with(tgname, 'dibs_feed') ORDER BY tgname),
      ARRAY(
        SELECT indexrelid FROM pg_index
        WHERE source_id IS NOT NULL AND indrelid = relid AND (indisunique OR indisexclusion) AND indisvalid
        ORDER BY indexrelid)
    ), ',' ORDER BY source_id, relid),
      pg_relation_filenode('dibs.changes'),
      ARRAY(
        SELECT concat_ws(' ', oid, xmin, tgenabled) FROM pg_trigger
        WHERE tgrelid = 'dibs.changes'::REGCLASS ORDER BY tgname)))), 'base64')
    FROM dibs.list_tracked_columns() LEFT JOIN LATERAL dibs.list_partition_tree(path) ON true);
END $$;

-- Coarser than normalizeUsername: a value and its key have the same result, in any locale. It folds
-- the case of ASCII and of the basic Greek, Cyrillic, Armenian and Georgian letters, keeps caseless
-- scripts, and deletes the rest. Iota is deleted because a combining mark has it as its upper case.
-- The planner inlines the body, which indexes.ts copies from this file into the dibs_fold index.
CREATE FUNCTION dibs.fold_key(value TEXT) RETURNS TEXT LANGUAGE sql IMMUTABLE
RETURN left(regexp_replace(
  replace(lower(translate(
    normalize(translate(value COLLATE "C", E'\u200c\u200d', ''), NFKD),
    E'\u0131\u1e9e\u03c2\u0391\u0392\u0393\u0394\u0395\u0396\u0397\u0398\u039a\u039b\u039c\u039d\u039e'
    '\u039f\u03a0\u03a1\u03a3\u03a4\u03a5\u03a6\u03a7\u03a8\u03a9\u0410\u0411\u0412\u0413\u0414\u0415'
    '\u0416\u0417\u0418\u0419\u041a\u041b\u041c\u041d\u041e\u041f\u0420\u0421\u0422\u0423\u0424\u0425'
    '\u0426\u0427\u0428\u0429\u042a\u042b\u042c\u042d\u042e\u042f\u0531\u0532\u0533\u0534\u0535\u0536'
    '\u0537\u0538\u0539\u053a\u053b\u053c\u053d\u053e\u053f\u0540\u0541\u0542\u0543\u0544\u0545\u0546'
    '\u0547\u0548\u0549\u054a\u054b\u054c\u054d\u054e\u054f\u0550\u0551\u0552\u0553\u0554\u0555\u0556'
    '\u1c90\u1c91\u1c92\u1c93\u1c94\u1c95\u1c96\u1c97\u1c98\u1c99\u1c9a\u1c9b\u1c9c\u1c9d\u1c9e\u1c9f'
    '\u1ca0\u1ca1\u1ca2\u1ca3\u1ca4\u1ca5\u1ca6\u1ca7\u1ca8\u1ca9\u1caa\u1cab\u1cac\u1cad\u1cae\u1caf'
    '\u1cb0\u1c80\u1c81\u1c82\u1c83\u1c84\u1c85\u1c86',
    E'i\u00df\u03c3\u03b1\u03b2\u03b3\u03b4\u03b5\u03b6\u03b7\u03b8\u03ba\u03bb\u03bc\u03bd\u03be'
    '\u03bf\u03c0\u03c1\u03c3\u03c4\u03c5\u03c6\u03c7\u03c8\u03c9\u0430\u0431\u0432\u0433\u0434\u0435'
    '\u0436\u0437\u0438\u0439\u043a\u043b\u043c\u043d\u043e\u043f\u0440\u0441\u0442\u0443\u0444\u0445'
    '\u0446\u0447\u0448\u0449\u044a\u044b\u044c\u044d\u044e\u044f\u0561\u0562\u0563\u0564\u0565\u0566'
    '\u0567\u0568\u0569\u056a\u056b\u056c\u056d\u056e\u056f\u0570\u0571\u0572\u0573\u0574\u0575\u0576'
    '\u0577\u0578\u0579\u057a\u057b\u057c\u057d\u057e\u057f\u0580\u0581\u0582\u0583\u0584\u0585\u0586'
    '\u10d0\u10d1\u10d2\u10d3\u10d4\u10d5\u10d6\u10d7\u10d8\u10d9\u10da\u10db\u10dc\u10dd\u10de\u10df'
    '\u10e0\u10e1\u10e2\u10e3\u10e4\u10e5\u10e6\u10e7\u10e8\u10e9\u10ea\u10eb\u10ec\u10ed\u10ee\u10ef'
    '\u10f0\u0432\u0434\u043e\u0441\u0442\u0442\u044a')), E'\u00df', 'ss'),
  E'[^!-~\u03b1-\u03b8\u03ba-\u03c9\u0430-\u044f\u0561-\u0586\u05d0-\u109f\u10d0-\u10f0\u1100-\u139f'
  '\u1400-\u167f\u1681-\u1c7f\u3041-\ua63f\U00020000-\U0003ffff]', '', 'g'), 200);

-- A non-ASCII value with this `key` starts with a prefix of the decomposed `key`, followed by white
-- space or a variant of the next character. Returns those ranges of the dibs_key index, inclusive.
CREATE FUNCTION dibs.list_variant_ranges(key TEXT) RETURNS TABLE (lower_bound TEXT, upper_bound TEXT)
LANGUAGE sql IMMUTABLE AS $$
  SELECT left(prefix, prefix_length) || first_character,
    left(prefix, prefix_length) || last_character || E'\U0010FFFF'
  FROM substring(normalize(key, NFD) FROM '^[ -~]*') AS prefix,
    generate_series(0, length(prefix)) AS prefix_length,
    substr(key, prefix_length + 1, 1) AS next_character,
    LATERAL (VALUES
      (E'\u0080', E'\U0010FFFF', prefix <> key),
      (E'\t', ' ', prefix_length IN (0, length(key))),
      (E'\u00a0', E'\u00a0', prefix_length IN (0, length(key))),
      (E'\u1680', E'\u1680', prefix_length IN (0, length(key))),
      (E'\u2000', E'\u3000', true),
      (E'\ufb00', E'\uff5e', true),
      (E'\u0307', E'\u0307', substr(key, prefix_length, 1) = 'i'),
      (E'\u0130', E'\u0131', next_character = 'i'),
      (E'\u037e', E'\u037e', next_character = ';'),
      (E'\u1fef', E'\u1fef', next_character = '`'),
      (E'\u00df', E'\u00df', next_character = 's'),
      (E'\u017f', E'\u017f', next_character = 's'),
      (E'\u1e9e', E'\u1e9e', next_character = 's')
    ) AS variant (first_character, last_character, applies)
  WHERE applies
$$;

-- The numbers of the columns that a deparsed expression reads. String literals and the names of
-- types, collations, schemas and functions match with their punctuation, so they equal no column.
CREATE FUNCTION dibs.list_referenced_columns(table_oid OID, expression TEXT) RETURNS SMALLINT[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN ARRAY(
    SELECT attnum FROM pg_attribute WHERE attrelid = table_oid AND quote_ident(attname) IN (
      SELECT token[1] FROM regexp_matches(
        expression, $re$'(?:[^']|'')*'|(?:::|COLLATE )?(?:"(?:[^"]|"")*"|\w+)[(.]?$re$, 'g') AS token));
END $$;

-- Removes the calls and casts that equate only values with the same key, and all parentheses.
CREATE FUNCTION dibs.strip_key_functions(expression TEXT) RETURNS TEXT LANGUAGE sql IMMUTABLE
RETURN regexp_replace(
  expression, '\m(lower|upper|btrim)\(|TRIM\(BOTH FROM |::(\w+\.)?(ci)?text\M| COLLATE "C"|[()]', '', 'g');

-- The column and the generated columns that read only it. `value_sql` computes each from the column.
-- `cast_sql` has the base type without a length, so it neither truncates nor fails a constraint.
CREATE FUNCTION dibs.list_derived_columns(table_oid OID, column_name NAME)
RETURNS TABLE (column_number SMALLINT, name_sql TEXT, value_sql TEXT, cast_sql TEXT)
LANGUAGE sql STABLE AS $$
  SELECT derived.attnum, quote_ident(derived.attname),
    coalesce(pg_get_expr(adbin, adrelid), quote_ident(column_name)),
    (SELECT concat(format_type(coalesce(nullif(typbasetype, 0), oid), -1),
        ' COLLATE ' || nullif(derived.attcollation, 0)::REGCOLLATION)
      FROM pg_type WHERE oid = derived.atttypid)
  FROM pg_attribute AS base JOIN pg_attribute AS derived USING (attrelid)
    LEFT JOIN pg_attrdef ON derived.attgenerated <> '' AND derived.attnum <> base.attnum
      AND adrelid = attrelid AND adnum = derived.attnum
  WHERE attrelid = table_oid AND base.attname = column_name AND CASE
    WHEN adbin IS NULL THEN derived.attnum = base.attnum
    ELSE dibs.list_referenced_columns(table_oid, pg_get_expr(adbin, adrelid)) = ARRAY[base.attnum]
  END
$$;

-- The keys of valid unique indexes and exclusion constraints that depend only on the column and can
-- equate values with different keys: those with a nondeterministic collation, or with an expression
-- other than lower, upper and trim. The text fields are SQL, in which columns have no table alias.
--   new_row:          a query for the row that would store `dibs_username`.
--   index_definition: an index that starts with `expression`, unlike UNIQUE (tenant_id, username).
--   is_indexed:       whether every partition has such an index.
--   column_names:     the columns that `expression` and `predicate` read.
CREATE FUNCTION dibs.list_custom_equalities(source TEXT[]) RETURNS TABLE (
  expression TEXT, equality_operator TEXT, predicate TEXT, new_row TEXT,
  index_definition TEXT, is_indexed BOOLEAN, column_names TEXT[]
) LANGUAGE plpgsql STABLE AS $$
DECLARE
  index_key RECORD;
  derived RECORD;
BEGIN
  FOR index_key IN
    SELECT relid, indexrelid, key_index, indkey[key_index] AS column_number,
      indclass[key_index] AS class_oid, indcollation[key_index] AS collation_oid,
      pg_get_indexdef(indexrelid, key_index + 1, false) AS definition,
      pg_get_expr(indpred, indrelid) AS predicate, is_nondeterministic
    FROM dibs.list_partition_tree(source)
      JOIN pg_index ON indrelid = relid AND (indisunique OR indisexclusion) AND indisvalid,
      generate_series(0, indnkeyatts - 1) AS key_index,
      LATERAL (
        SELECT coalesce((SELECT NOT collisdeterministic FROM pg_collation WHERE oid = indcollation[key_index]), false)
      ) AS key_collation (is_nondeterministic)
    -- Excludes the common case, so a table without expression indexes runs only this query.
    WHERE is_nondeterministic OR (
      SELECT attgenerated <> '' FROM pg_attribute WHERE attrelid = relid AND attnum = indkey[key_index]
    ) IS NOT FALSE
  LOOP
    CONTINUE WHEN NOT index_key.is_nondeterministic
      AND dibs.strip_key_functions(index_key.definition) = dibs.strip_key_functions(quote_ident(source[3]));

    SELECT array_agg(column_number) AS column_numbers,
      bool_or(dibs.strip_key_functions(name_sql) = dibs.strip_key_functions(index_key.definition)
        AND dibs.strip_key_functions(value_sql) = dibs.strip_key_functions(quote_ident(source[3]))
      ) AS is_key_preserving,
      format('SELECT %s FROM (SELECT dibs_username::%s AS %I) AS input',
        string_agg(format('(%s)::%s AS %s', value_sql, cast_sql, name_sql), ', ' ORDER BY name_sql),
        min(cast_sql) FILTER (WHERE name_sql = quote_ident(source[3])), source[3]) AS new_row
    INTO derived FROM dibs.list_derived_columns(index_key.relid, source[3]::NAME);
    CONTINUE WHEN derived.is_key_preserving AND NOT index_key.is_nondeterministic;
    CONTINUE WHEN (
      nullif(dibs.list_referenced_columns(index_key.relid, index_key.definition), '{}')
        <@ derived.column_numbers) IS NOT TRUE;

    expression := format('(%s)%s', index_key.definition,
      ' COLLATE ' || nullif(index_key.collation_oid, 0)::REGCOLLATION);
    RETURN QUERY
    SELECT expression, format('OPERATOR(%s.=)', oprnamespace::REGNAMESPACE),
      coalesce(index_key.predicate, 'true'), derived.new_row,
      format('USING %I (%s %s.%I)%s', amname, expression, opcnamespace::REGNAMESPACE, opcname,
        ' WHERE ' || index_key.predicate),
      NOT EXISTS (
        SELECT FROM dibs.list_partition_tree(source) AS leaf JOIN pg_class ON pg_class.oid = leaf.relid
        WHERE relkind = 'r' AND NOT EXISTS (
          SELECT FROM pg_index
          WHERE indrelid = leaf.relid AND indisvalid
            AND indclass[0] = index_key.class_oid AND indcollation[0] = index_key.collation_oid
            AND pg_get_indexdef(indexrelid, 1, false) = index_key.definition
            AND (indpred IS NULL OR pg_get_expr(indpred, indrelid) = index_key.predicate))),
      ARRAY(
        SELECT attname::TEXT FROM pg_attribute WHERE attrelid = index_key.relid AND attnum = ANY (
          dibs.list_referenced_columns(index_key.relid, concat(index_key.definition, ' ', index_key.predicate))))
    FROM pg_opclass JOIN pg_am ON pg_am.oid = opcmethod
      JOIN pg_operator ON oprname = '=' AND pg_operator.oid = coalesce(
        (SELECT conexclop[index_key.key_index + 1] FROM pg_constraint
          WHERE conrelid = index_key.relid AND conindid = index_key.indexrelid AND contype = 'x'),
        (SELECT amopopr FROM pg_amop WHERE amopfamily = opcfamily AND amopstrategy = 3
          AND amoplefttype = opcintype AND amoprighttype = opcintype))
    WHERE pg_opclass.oid = index_key.class_oid;
  END LOOP;
END $$;

-- Whether values of the type have the same text in every session. A date's depends on DateStyle.
CREATE FUNCTION dibs.has_stable_text(type_oid OID) RETURNS BOOLEAN LANGUAGE sql STABLE AS $$
  SELECT typcategory = 'S' OR typtype = 'e'
    OR coalesce(nullif(typbasetype, 0), oid) = ANY ('{int2,int4,int8,numeric,uuid,bool}'::REGTYPE[])
  FROM pg_type WHERE oid = type_oid
$$;

-- How the filter may be used:
--   exact:  the feed contains keys.
--   folded: the feed contains trimmed values in ASCII lower case, from which Dibs computes keys.
--   bypass: a key that is absent from the filter may be taken, so every name needs a lookup.
CREATE FUNCTION dibs.get_source_filter_mode(source dibs.sources) RETURNS TEXT LANGUAGE sql STABLE AS $$
  SELECT CASE WHEN EXISTS (SELECT FROM dibs.list_custom_equalities(source.path)) OR EXISTS (
    SELECT FROM dibs.list_partition_tree(source.path) JOIN pg_attribute ON attrelid = relid
    WHERE attname IN (source.path[3]::NAME, source.namespace_column::NAME)
      -- A trigger reads a virtual generated column as NULL.
      AND (attgenerated = 'v' OR NOT dibs.has_stable_text(atttypid))
  ) THEN 'bypass' ELSE 'folded' END
$$;

CREATE FUNCTION dibs.get_filter_mode() RETURNS TEXT LANGUAGE sql STABLE AS $$
  SELECT CASE
    WHEN NOT EXISTS (SELECT FROM dibs.settings WHERE name = 'attached') THEN 'exact'
    WHEN (SELECT bool_and(dibs.get_source_filter_mode(sources) = 'folded') FROM dibs.sources) THEN 'folded'
    ELSE 'bypass'
  END
$$;


-- Generated SQL ---------------------------------------------------------------------------------
-- Every alias and variable starts with dibs_, so that a column that no longer exists is an error
-- and never a reference to one of them. `row_prefix` qualifies the columns.

-- The collation is fixed because under a Turkish one, lower('IVAN') is not 'ivan'.
CREATE FUNCTION dibs.build_key_sql(source dibs.sources, row_prefix TEXT DEFAULT '') RETURNS TEXT
LANGUAGE sql IMMUTABLE
RETURN format('lower(btrim(%s%I::text) COLLATE "C")', row_prefix, (source).path[3]);

-- NULL in a namespace column is the default namespace.
CREATE FUNCTION dibs.build_namespace_sql(source dibs.sources, row_prefix TEXT DEFAULT '') RETURNS TEXT
LANGUAGE sql IMMUTABLE
RETURN coalesce(
  'coalesce(' || row_prefix || quote_ident((source).namespace_column) || '::text COLLATE "C", '''')',
  quote_literal((source).namespace));

-- A row's feed entry: its key, then N and its namespace unless that is the default. The key has no
-- upper-case ASCII letter, so the first N is the separator.
CREATE FUNCTION dibs.build_entry_sql(source dibs.sources, row_prefix TEXT DEFAULT '') RETURNS TEXT
LANGUAGE sql IMMUTABLE
RETURN dibs.build_key_sql(source, row_prefix) || CASE
  WHEN (source).namespace_column IS NULL AND (source).namespace = '' THEN ''
  ELSE format(' || coalesce(''N'' || nullif(%s, ''''), '''')', dibs.build_namespace_sql(source, row_prefix))
END;

-- Without an index each name is a table scan. Lookups that outlive the client's timeout would
-- accumulate and exhaust the application's connections. The low cost makes the planner evaluate this
-- before the other conditions, and so for every row.
CREATE FUNCTION dibs.assert_lookup_deadline() RETURNS BOOLEAN LANGUAGE plpgsql VOLATILE COST 0.1 AS $$
BEGIN
  IF clock_timestamp() < statement_timestamp() + INTERVAL '1800 ms' THEN RETURN true; END IF;
  RAISE 'the lookup timed out. If the index on the attached column is missing, run dibs attach again';
END $$;

-- The FROM and WHERE clauses for the rows of the source in `dibs_namespace`. Without the alias, a
-- missing column that had the table's name would resolve to the whole row.
CREATE FUNCTION dibs.build_rows_sql(source dibs.sources) RETURNS TEXT LANGUAGE sql STABLE
RETURN concat(
  format('FROM %I.%I AS dibs_table WHERE dibs.assert_lookup_deadline()', (source).path[1], (source).path[2]),
  format(' AND %s = dibs_namespace', dibs.build_namespace_sql(source)),
  ' AND octet_length(' || CASE WHEN (source).namespace_column IS NOT NULL
    THEN dibs.build_namespace_sql(source) END || ') <= 512',
  -- CASE keeps the planner from scanning an index that matches only the predicate.
  ' AND CASE WHEN ' || (source).predicate || ' THEN true ELSE false END');

-- A query for the rows whose indexed key is `dibs_key`.
CREATE FUNCTION dibs.build_match_sql(source dibs.sources) RETURNS TEXT LANGUAGE sql STABLE
RETURN format('SELECT %s AND %2$s = dibs_key AND octet_length(%2$s) <= 2000',
  dibs.build_rows_sql(source), dibs.build_key_sql(source));

-- A query for the non-ASCII values that may have the key `dibs_key`, whose dibs.fold_key is
-- `dibs_fold`. Dibs computes their keys.
CREATE FUNCTION dibs.build_candidates_sql(source dibs.sources) RETURNS TEXT LANGUAGE sql STABLE
RETURN format(
  CASE WHEN (source).has_fold_index
    THEN 'SELECT %2$s %1$s AND %2$s ~ ''[^ -~]'' AND octet_length(%2$s) <= 2000 AND %4$s'
    ELSE 'SELECT dibs_match.* FROM dibs.list_variant_ranges(dibs_key) AS dibs_range (dibs_lower, dibs_upper),
      LATERAL (SELECT %2$s %1$s AND %3$s BETWEEN dibs_lower AND dibs_upper
        AND octet_length(%3$s) <= 2000 AND %4$s OFFSET 0) AS dibs_match'
  END,
  dibs.build_rows_sql(source), format('(%I::text COLLATE "C")', (source).path[3]), dibs.build_key_sql(source),
  format('dibs.fold_key(%I::text COLLATE "C") = dibs_fold', (source).path[3]));

CREATE FUNCTION dibs.build_trigger_body(source dibs.sources) RETURNS TEXT LANGUAGE sql STABLE
RETURN format($body$
DECLARE
  old_entry TEXT COLLATE "C";
  new_entry TEXT COLLATE "C";
BEGIN
  BEGIN
    old_entry := %1$s;
    new_entry := %2$s;
  EXCEPTION
    -- A column was renamed or dropped. Lookups fail, but the application's write must not.
    WHEN undefined_column THEN RETURN NULL;
    -- A column's type has changed since this session planned the lines above. If the old type was
    -- dropped, PostgreSQL raises internal_error while it formats the datatype_mismatch message.
    WHEN datatype_mismatch OR internal_error THEN
      BEGIN
        EXECUTE %3$L INTO old_entry, new_entry USING OLD, NEW;
      EXCEPTION WHEN undefined_column THEN RETURN NULL;
      END;
  END;
  IF old_entry IS NOT DISTINCT FROM new_entry THEN RETURN NULL; END IF;
  IF old_entry IS NOT NULL THEN
    -- A restored copy of the table has this trigger too, and must not remove the original's keys.
    INSERT INTO dibs.changes (delta, keys) SELECT -1, ARRAY[old_entry]
    WHERE TG_RELID::REGCLASS::TEXT = %4$s
      OR EXISTS (SELECT FROM pg_partition_ancestors(TG_RELID) WHERE relid::TEXT = %4$s);
  END IF;
  IF new_entry IS NOT NULL THEN
    INSERT INTO dibs.changes (delta, keys) VALUES (1, ARRAY[new_entry]);
  END IF;
  RETURN NULL;
END$body$,
  dibs.build_entry_sql(source, 'OLD.'), dibs.build_entry_sql(source, 'NEW.'),
  format('SELECT %s, %s', dibs.build_entry_sql(source, '($1).'), dibs.build_entry_sql(source, '($2).')),
  format('format(''%%I.%%I'', %L, %L)', (source).path[1], (source).path[2]));

CREATE FUNCTION dibs.assert_rows_visible(table_oid REGCLASS) RETURNS VOID LANGUAGE plpgsql AS $$
BEGIN
  IF row_security_active(table_oid) THEN
    RAISE 'row-level security hides the rows of % from Dibs. Run: ALTER ROLE % BYPASSRLS',
      table_oid, quote_ident(current_user);
  END IF;
END $$;

-- Generates each source's trigger function, and dibs.find_attached over all sources. Unlike a view, a
-- function does not block the application's migrations, and the server caches its plans.
--
-- dibs.find_attached(keys, namespaces) returns 1-based indexes into its arguments. The value is
-- NULL if a row has the key, and otherwise a candidate from dibs.build_candidates_sql.
CREATE FUNCTION dibs.compile_sources() RETURNS VOID LANGUAGE plpgsql AS $compile$
DECLARE
  source dibs.sources;
  lookup_body TEXT;
BEGIN
  FOR source IN TABLE dibs.sources LOOP
    EXECUTE format('CREATE OR REPLACE FUNCTION dibs.%I() RETURNS TRIGGER LANGUAGE plpgsql
      SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS %L',
      source.function_name, dibs.build_trigger_body(source));
  END LOOP;

  SELECT format($body$
#variable_conflict use_column
BEGIN
  -- Without this, row_security = off makes the query fail too, but with no remedy in the message.
  IF $1 = '{}' THEN PERFORM %1$s; END IF;
  -- One statement, so that one snapshot covers every source and every spelling.
  RETURN QUERY SELECT dibs_index::INT, dibs_match.*
  FROM unnest($1, $2) WITH ORDINALITY AS dibs_name (dibs_key, dibs_namespace, dibs_index),
    -- One row is enough, however many share a name.
    LATERAL (SELECT (SELECT true FROM (%2$s) AS dibs_row LIMIT 1) AS dibs_is_taken OFFSET 0) AS dibs_exact,
    LATERAL (
      SELECT NULL::text WHERE dibs_is_taken
      UNION ALL SELECT dibs_candidate.*
      FROM (SELECT dibs.fold_key(dibs_key) AS dibs_fold WHERE dibs_is_taken IS NULL OFFSET 0) AS dibs_missing,
        LATERAL (%3$s OFFSET 0) AS dibs_candidate
    ) AS dibs_match;
END$body$,
    string_agg(format('dibs.assert_rows_visible(%L)', format('%I.%I', path[1], path[2])), ', '),
    string_agg(dibs.build_match_sql(sources), E'\n    UNION ALL ' ORDER BY id),
    string_agg(dibs.build_candidates_sql(sources), E'\n    UNION ALL ' ORDER BY id))
  INTO lookup_body FROM dibs.sources HAVING count(*) > 0;
  EXECUTE format('CREATE OR REPLACE FUNCTION dibs.find_attached(TEXT[], TEXT[])
    RETURNS TABLE (dibs_name_index INT, dibs_stored_value TEXT) LANGUAGE plpgsql
    SET row_security = off SET enable_indexonlyscan = off AS %L', coalesce(lookup_body, 'BEGIN END'));

  UPDATE dibs.settings SET value = (
    SELECT coalesce(string_agg(format('%I.%I.%I', VARIADIC path), ', ' ORDER BY id), '') FROM dibs.sources
  ) WHERE name = 'attached';
END $compile$;

DROP FUNCTION dibs.find_attached(TEXT[]);
SELECT dibs.compile_sources();


-- Lookups ---------------------------------------------------------------------------------------

-- The indexes of the usernames that a custom equality rejects. The queries are built from the catalog
-- at each call, so they are valid from the moment that the application's migration commits. The caller
-- holds the table's lock.
CREATE FUNCTION dibs.find_equal_usernames(source dibs.sources, usernames TEXT[], namespaces TEXT[])
RETURNS SETOF INT LANGUAGE plpgsql VOLATILE SET row_security = off SET enable_indexonlyscan = off AS $$
DECLARE
  equality RECORD;
BEGIN
  FOR equality IN SELECT DISTINCT * FROM dibs.list_custom_equalities(source.path) LOOP
    -- Skipping the equality could report a taken name available, and each name would be a table scan.
    IF NOT equality.is_indexed THEN
      RAISE 'a unique index of %.% compares %, but no index starts with that expression. Run dibs attach again',
        quote_ident(source.path[1]), quote_ident(source.path[2]), equality.expression;
    END IF;
    RETURN QUERY EXECUTE format($query$
      SELECT dibs_index::INT
      FROM unnest($1, $2) WITH ORDINALITY AS dibs_name (dibs_username, dibs_namespace, dibs_index),
        LATERAL (SELECT %2$s AS dibs_value FROM (%5$s) AS new_row) AS indexed,
        LATERAL (SELECT %1$s AND %2$s %3$s dibs_value AND %4$s LIMIT 1) AS matched
      WHERE dibs_username IS NOT NULL$query$,
      dibs.build_rows_sql(source), equality.expression, equality.equality_operator, equality.predicate,
      equality.new_row) USING usernames, namespaces;
  END LOOP;
END $$;

-- Returns AttachedMatches. A NULL username equals its key.
CREATE FUNCTION dibs.find_in_sources(keys TEXT[], usernames TEXT[], namespaces TEXT[]) RETURNS JSON
LANGUAGE plpgsql VOLATILE AS $$
DECLARE
  matched INT[];
  candidates JSON;
BEGIN
  namespaces := coalesce(namespaces, array_fill(''::TEXT, ARRAY[cardinality(keys)]));
  SELECT coalesce(array_agg(name_index) FILTER (WHERE value IS NULL), '{}'),
    coalesce(json_agg(json_build_array(name_index, value)) FILTER (WHERE value IS NOT NULL), '[]')
  INTO matched, candidates FROM dibs.find_attached(keys, namespaces) AS result (name_index, value);
  -- An empty `keys` is the readiness probe, which must run every query.
  IF cardinality(matched) < cardinality(keys) OR keys = '{}' THEN
    usernames := ARRAY(
      SELECT CASE WHEN name_index NOT IN (SELECT unnest(matched)::BIGINT) THEN coalesce(username, key) END
      FROM unnest(keys, usernames) WITH ORDINALITY AS name (key, username, name_index));
    matched := matched || ARRAY(
      SELECT dibs.find_equal_usernames(sources, usernames, namespaces) FROM dibs.sources);
  END IF;
  RETURN json_build_object('matched', matched, 'candidates', candidates);
END $$;

-- The error that a lookup in this source would raise, or NULL.
CREATE FUNCTION dibs.probe_source(source dibs.sources) RETURNS TEXT LANGUAGE plpgsql VOLATILE
SET row_security = off SET lock_timeout = '1500ms' AS $$
BEGIN
  PERFORM dibs.assert_rows_visible(format('%I.%I', source.path[1], source.path[2])::REGCLASS);
  EXECUTE format('SELECT FROM (SELECT '''' AS dibs_key, '''' AS dibs_namespace) AS dibs_name, LATERAL (%s) AS dibs_match LIMIT 0',
    dibs.build_match_sql(source));
  -- A function in the predicate fails only when it runs. Few rows, because attach holds the table's lock.
  IF source.predicate IS NOT NULL THEN
    EXECUTE format('SELECT %s FROM %I.%I AS dibs_table LIMIT 10', source.predicate, source.path[1], source.path[2]);
  END IF;
  PERFORM dibs.find_equal_usernames(source, '{}', '{}');
  RETURN NULL;
EXCEPTION WHEN OTHERS THEN RETURN SQLERRM;
END $$;

-- Returns ClaimedKeys, or AttachedMatches. The other arrays are parallel to `keys`. NULL means
-- usernames equal to the keys, and the default namespace.
DROP FUNCTION dibs.claimed_keys(TEXT[]);
CREATE FUNCTION dibs.claimed_keys(
  keys TEXT[], usernames TEXT[] DEFAULT NULL, namespaces TEXT[] DEFAULT NULL
) RETURNS JSON LANGUAGE plpgsql VOLATILE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off SET lock_timeout = '1500ms' AS $$
DECLARE
  claimed TEXT[];
  temporary TEXT[];
  has_pending_keys BOOLEAN;
  source_label TEXT;
BEGIN
  -- Attach and detach wait for this statement's lock on dibs.claims, so the source is now stable.
  IF namespaces IS NULL THEN
    SELECT
      ARRAY(SELECT key FROM dibs.claims WHERE key = ANY (keys) AND namespace = ''),
      ARRAY(SELECT key FROM dibs.claims WHERE key = ANY (keys) AND namespace = ''
        AND (held_until IS NOT NULL OR cooling_until IS NOT NULL)),
      EXISTS (SELECT FROM dibs.claims WHERE pending AND length(username) < octet_length(username))
    INTO claimed, temporary, has_pending_keys;
  ELSE
    SELECT
      coalesce(array_agg(filter_key), '{}'),
      coalesce(array_agg(filter_key) FILTER (WHERE is_temporary), '{}'),
      EXISTS (SELECT FROM dibs.claims WHERE pending AND length(username) < octet_length(username))
    INTO claimed, temporary, has_pending_keys
    FROM unnest(keys, namespaces) AS input (key, namespace), LATERAL (
      SELECT dibs.to_filter_key(input.namespace, input.key) AS filter_key, (
        SELECT true FROM dibs.claims WHERE key = input.key AND namespace = input.namespace
          AND (held_until IS NOT NULL OR cooling_until IS NOT NULL) LIMIT 1
      ) AS is_temporary
      FROM dibs.claims WHERE key = input.key AND namespace = input.namespace LIMIT 1
    ) AS matched;
  END IF;
  IF claimed = '{}' THEN
    SELECT value INTO source_label FROM dibs.settings WHERE name = 'attached';
  END IF;
  PERFORM dibs.assert_lookup_preconditions();
  IF has_pending_keys THEN
    RETURN json_build_object('all', claimed, 'temporary', temporary, 'hasPendingKeys', true);
  ELSIF source_label IS NULL THEN
    RETURN json_build_object('all', claimed, 'temporary', temporary);
  ELSIF source_label = '' THEN
    RAISE 'no table is attached. Run dibs attach, or dibs detach --use-claims';
  END IF;
  RETURN dibs.find_in_sources(keys, usernames, namespaces);
END $$;
