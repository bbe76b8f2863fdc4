-- One search with each kind of filter.

CREATE FUNCTION labels_named(VARIADIC names text[]) RETURNS int[]
  RETURN ARRAY(SELECT id FROM labels WHERE name = ANY (names) ORDER BY id);

\set question 1
\set title 'AND: both a carnivore and a domestic animal'
\set operator @>
SELECT labels_named('carnivore', 'domestic_animal') AS labels \gset
\ir show.sql

\set question 2
\set title 'OR: a bird or a mammal'
\set operator &&
SELECT labels_named('bird', 'mammal') AS labels \gset
\ir show.sql

\set question 3
\set title 'Equality: exactly the labels of "vermouth"'
\set operator =
SELECT labels FROM items WHERE word = 'vermouth' \gset
\ir show.sql
