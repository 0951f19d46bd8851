# Each engine's own SQL over t(id, x, y, kind, day), in the form of cases.yml. Model-labelled.
# BigQuery's are run on zetasql; the emulator, which casts as DuckDB does, runs the first group.

bigquery:
  - rows: &mixed [["1", "5", num], ["abc", "6", text], ["2円", null, num], ["　", "z", num], ["20", "7", num]]
    cases:
      select safe_cast(x as int64) as n, safe_cast(y as numeric) as m from t: [n nulled 2, m nulled 1]
      select coalesce(safe_cast(x as int64), safe_cast(y as int64), 0) as n from t where kind = 'num': [n nulled 2]
      select kind, sum(safe_cast(x as int64)) as n from t group by 1: [n nulled 2]
      select * except (y) replace (safe_cast(x as int64) as x) from t qualify row_number() over (partition by kind order by id) = 1: [x nulled 1]
      select b.id from t as a join t as b on safe_cast(a.x as int64) = b.id: ["- nulled 2"]
      select k from (select a.kind as k, b.id from t as a join t as b on safe_cast(a.x as int64) = b.id join t as c on c.id = a.id) as j where k = 'num': ["- nulled 1"]
      select id from t where safe_cast(x as int64) is not null: []
  - rows: *mixed
    cases:
      select safe_cast(x as int64) as x, count(*) as c from t group by x: [x nulled 2]
      select safe_cast(x as int64) + 1 as n, count(*) as c from t group by all having n is null or n > 0: [n nulled 2]
      select distinct safe_cast(x as int64) as n from t union distinct select 1: [n nulled 2]
      select array(select safe_cast(v as int64) from unnest([x, y]) as v) as n from t: [n nulled 3]
      select array(select as struct safe_cast(v as int64) as a, 1 as b from unnest([x]) as v) as n from t: [n nulled 2]
      select safe_cast(v as int64) as n from t, unnest(split(x, ',')) as v: [n nulled 2]
      select array_agg(safe_cast(x as int64) order by id desc limit 1)[offset(0)] as n from t group by kind: [n nulled 1]
      select u.* from (select array_agg(s order by id desc limit 1)[offset(0)] as u from (select id, kind, safe_cast(x as int64) as n from t) as s group by kind): [n nulled 1]
      select cast(x as int64) as n from t where safe_cast(x as int64) < 9: ["- nulled 2"]
      select safe.parse_json(x) as j from t: [j nulled 2]
      select safe.int64(to_json(x)) as n from t where id = 2: [n nulled 1]
      select safe.substr(x, 1, 1) as s, safe_divide(id, 0) as d from t: []
  - rows: [["1.5"], ["1e3"], ["0x1F"], ["007"], ["1.0000000005"], ["9007199254740993"], ["0.1"]]
    cases:
      select safe_cast(x as int64) as n from t: [n nulled 4]
      select safe_cast(x as numeric) as n from t: [n nulled 1, n altered 1]
      select safe_cast(x as bignumeric) as n from t: [n nulled 1]
      select cast(x as float64) as n from t where id <> 3: [n altered 1]
      select safe.parse_numeric(x) as n from t: [n nulled 1, n altered 1]
  - rows: [["2023-07-13"], ["2023/07/13"], ["2023-07-13 10:00:00+09:00"], ["2023-07-13 10:00:00"], [""]]
    cases:
      select safe_cast(x as date) as d from t: [d nulled 3]
      select safe_cast(x as timestamp) as d from t: [d nulled 1]
      select safe_cast(x as datetime) as d from t: [d nulled 2]
      select coalesce(safe.parse_date('%Y/%m/%d', x), safe.parse_date('%Y-%m-%e', x)) as d from t: [d nulled 2]
      select safe_cast(x as date format 'YYYY/MM/DD') as d from t where id > 1: [d nulled 2]
      select safe.timestamp(x) as d from t: [d nulled 1]
  - rows: [["△300"], ["12.5"], ["1,200"], ["7"]]
    cases:
      select cast(regexp_replace(x, r'\D', '') as int64) as n from t: [n altered 2]
      select if(regexp_contains(x, r'^\d+$'), cast(x as int64), null) as n from t: [n nulled 3]

postgres:
  - rows: [["1.00", "2023-07-13 10:00:00"], ["1.005", "2023-07-13 10:00:00+09"], ["9007199254740993", "2023-07-13 10:00:00 PM"], [" 7 ", "2023-07-13"]]
    cases:
      select x::numeric(20, 2) as n, x::numeric as exact from t: [n altered 1]
      select x::float8 as "N" from t: [N altered 1]
      select x::varchar(4) as s from t: [s altered 2]
      select y::timestamp as d, y::timestamptz as e from t: [d altered 1]
      select y::date as d from t: [d altered 3]
      select distinct sum(x::numeric(20, 1)) as n from t group by kind: [n altered 1]
      select (jsonb_build_object('a', x) ->> 'a')::numeric(20, 0) as n, (id / 3.0)::int as m from t: [n altered 1]
      select v::numeric(20, 2) as n from t, regexp_split_to_table(x, ',') as v: [n altered 1]
      select to_number(x, '9.99') as n from t where id < 3: [n altered 1]
  - rows: *mixed
    cases:
      select case when x ~ '^[0-9]+$' then x::int end as n from t: [n nulled 2]
      with a as (select * from t where x ~ '^[0-9]+$') select x::numeric(9, 2) as n from a: []
      select SCHEMA.try_to_int(x) as n from t: [n nulled 2]
      select k from (select a.kind as k, b.id from t as a join t as b on SCHEMA.try_to_int(a.x) = b.id join t as c on c.id = a.id) as j where k = 'num': ["- nulled 1"]
      select id from t where SCHEMA.try_to_int(x) > 5 and kind = 'num': ["- nulled 1"]
  - rows: &money [["△300"], ["12.5"], ["1,200"], ["７"], ["-"], ["5"]]
    cases:
      select nullif(regexp_replace(x, '[^0-9]', '', 'g'), '')::int as n from t: [n altered 3]
      select substring(x from '\d+')::int as n from t where id < 4: [n altered 3]
      select (regexp_match(x, '^([0-9]+)$'))[1]::int as n from t: [n nulled 5]
      select to_number(x, '9G999D9') as n from t where id in (1, 3): [n altered 1]
      select case when x !~ '^[0-9]+$' then 0 else x::int end as n from t: [n nulled 5]

spark:
  - rows: *money
    cases:
      select cast(nullif(regexp_replace(x, '[^0-9]', ''), '') as int) as n from t: [n altered 3]
      select if(x rlike '^[0-9]+$', cast(x as int), null) as n from t: [n nulled 5]
  - rows: *mixed
    cases:
      select try_cast(x as int) as n, try_to_number(y, '9') as m, year(day) as d from t: [n nulled 2, m nulled 1]
      select kind, sum(coalesce(try_cast(x as int), 0)) as n from t where kind = 'num' group by 1: [n nulled 1]
      select k from (select a.kind as k, b.id from t as a join t as b on try_cast(a.x as int) = b.id join t as c on c.id = a.id) as j where k = 'num': ["- nulled 1"]
      select transform(array(x), v -> try_cast(v as int)) as n from t: [n nulled 2]
      select try_cast(v as int) as n from t lateral view explode(array(x)) e as v where id > 2: [n nulled 1]
  - rows: [["1.005", "2023-07-13 10:00:00+09:00"], ["1.5", "soon"]]
    cases:
      select cast(x as decimal(9, 2)) as n, try_cast(y as timestamp_ntz) as d, try_to_timestamp(y) as e from t: [n altered 1, d nulled 1, d altered 1, e nulled 1]
