# Two builds of a model, with the statements of `then` between them. Model-labelled.
# A finding is "kind severity rows". `first` and `second` are empty unless given.
# `parents` are views that the model may read; `tests` are [model, column, test, to].

tables:
  products: >
    select 'P' || i as sku, 'item ' || i as name, ['food', 'drink'][1 + i % 2] as category,
    100 + i as price from range(60) t(i)
  stores: select i as store_id, ['east', 'west'][1 + i % 2] as region from range(40) t(i)
  orders: >
    select i as order_id, date '2024-01-01' + (i // 20)::int as order_date, 'P' || i % 50 as sku,
    i % 30 as store_id, ['paid', 'sent'][1 + i % 2] as status, 100 + i as amount, 'web/' || i as ref
    from range(200) t(i)

changes:
  - &unknown insert into orders values (900, '2024-01-11', 'P99', 1, 'paid', 500, 'web/900')
  - &unknown_test insert into orders values (900, '2024-01-11', 'P99', 1, 'test', 500, 'x')
  - &known insert into orders values (900, '2024-01-11', 'P1', 1, 'paid', 500, 'web/900')
  - &late insert into orders values (901, '2024-01-03', 'P1', 1, 'paid', 500, 'web/901')
  - &doubled insert into products values ('P7', 'item 7, new pack', 'food', 120)
  - &twin insert into products select * from products where sku = 'P7'

cases:
  # dropped
  - {model: "select o.order_id, p.name from orders o join products p on p.sku = o.sku", then: [*unknown], second: [dropped error 1], everywhere: true}
  - {model: "select o.order_id, p.name from products p, orders o where p.sku = o.sku", then: [*unknown], second: [dropped error 1]}
  - {model: "with o as (select * from orders), j as (select * from o join (select upper(sku) as sku, name from products) p using (sku)) select name, sum(amount) as total from j group by 1", then: [*unknown], second: [dropped error 1]}
  - {model: "select order_id, name from orders left join products using (sku) where price > 0", then: [*unknown], second: [dropped error 1]}
  - {model: "select order_id from orders left join products using (sku) where name is not null", before: [*unknown]}
  - {model: "select order_id from orders left join products using (sku) where name is not null", then: [*unknown], second: [dropped error 1]}
  - {model: "with j as (select * from orders left join products using (sku)) select * from j where name is not null", then: [*unknown], second: [dropped error 1]}
  - {model: "select order_id, name, region from orders join products using (sku) join stores using (store_id)", then: ["insert into orders values (900, '2024-01-11', 'P99', 77, 'paid', 500, 'x')"], second: [dropped error 1], everywhere: true}
  - {model: "with j as (select * from orders join products using (sku)) select * from j join (select * from stores where region = 'east') s using (store_id)", then: [*unknown], everywhere: true}
  - {model: "with j as (select * from orders join products using (sku)) select * from j where status <> 'test'", then: [*unknown_test]}
  - {model: "select * from orders join products using (sku)", then: ["insert into orders values (900, '2024-01-11', null, 1, 'paid', 5, 'x')"]}
  - {model: "select * from orders join products using (sku)", then: ["update products set sku = lower(sku) where price >= 125"], second: [dropped error 100]}
  - {model: "select * from orders join products using (sku)", before: [*unknown], first: [dropped warn 1], then: ["delete from products where price < 110"], second: [dropped error 41]}
  - {model: "select * from orders join products using (sku) where order_id % 10 = 0", then: [*unknown], second: [dropped warn 1]}
  - {model: "select * from orders join products using (sku)", tests: [[orders, sku, relationships, products]], before: [*unknown], first: [dropped error 1], second: [dropped error 1]}
  - {model: "select * from orders join food using (sku)", parents: {food: "select trim(sku) as sku, name from products where category = 'food'"}, then: [*known], everywhere: true}
  - {model: "select * from orders join food using (sku)", parents: {food: "select trim(sku) as sku, name from products where category = 'food'"}, then: [*unknown], second: [dropped error 1]}
  - {model: "select * from stores join totals using (store_id)", parents: {totals: "select store_id, sum(amount) as total from orders group by 1"}}
  - {model: "select * from orders join (values ('paid')) as v(status) using (status)"}
  - {model: "select * from orders o join (select store_id, max(order_date) as last from orders group by 1) m on o.store_id = m.store_id and o.order_date = m.last"}
  - {model: "select a.order_id from orders a join orders b on a.order_id = b.order_id + 1"}
  - {model: "select store_id, (select sum(amount) from orders join products using (sku)) as total from stores", then: [*unknown], second: [dropped error 1], everywhere: true}
  - {model: "with j as (select * from orders join products using (sku)) select (select sum(amount) from j) as total", then: [*doubled], second: [repeated error 4]}
  - {model: "select (select max(amount) from orders join products using (sku)) as most", then: [*doubled]}
  - {model: "with t as (select store_id, (select count(*) from orders join products using (sku)) as n from stores) select store_id from t", then: [*unknown]}
  - {model: "select store_id in (select store_id from orders join products using (sku)) as sells from stores", then: [*doubled]}
  - {model: "with unused as (select * from orders join products using (sku)) select * from stores", then: [*unknown]}
  - {model: "select * from products where sku not in (select sku from orders) and category = 'food'", then: ["update orders set sku = null where order_id = 1"], second: [dropped error 5], everywhere: true}
  - {model: "select * from products where sku not in (select sku from orders where sku is not null)", then: ["update orders set sku = null where order_id = 1"]}
  - {model: "select * from stores where region not in ('east', null)", first: [dropped error 20], second: [dropped error 20]}
  - {model: "select * from products where sku <> all (select sku from orders)", then: ["update orders set sku = null where order_id = 1"], second: [dropped error 10]}
  - {model: "select * from (orders o join products p on o.sku = p.sku) join stores using (store_id)", then: [*unknown], second: [dropped error 1]}
  - {model: "select name from orders o join products p on o.sku = p.sku or (o.sku is null and p.sku is null)", then: [*unknown], second: [dropped error 1]}
  - {model: "select name from orders o join products p on o.sku = p.sku or o.sku is null", then: [*unknown]}
  - {model: "pivot (select category, status, amount from orders join products using (sku)) on status using sum(amount)", then: [*unknown], second: [dropped error 1]}
  # repeated
  - {model: "select o.order_id, p.name from products p join orders o using (sku)", then: [*doubled], second: [repeated error 4], everywhere: true}
  - {model: "select * from orders left join products using (sku)", tests: [[products, sku, unique]], before: [*twin], first: [repeated error 4], second: [repeated error 4]}
  - {model: "select * from orders left join products using (sku)", before: [*twin], then: [*known]}
  - {model: "select distinct order_id, name from orders join products using (sku)", then: [*twin]}
  - {model: "with j as (select * from orders join products using (sku)) select distinct order_id, name from j", then: [*doubled], second: [repeated error 4], everywhere: true}
  - {model: "select order_id, max(name) as name, count(distinct category) as n from orders join products using (sku) group by 1", then: [*doubled]}
  - {model: "select order_id, name from orders join products using (sku) qualify row_number() over (partition by order_id order by price) = 1", then: [*doubled]}
  - {model: "with j as (select * from orders join products using (sku)) select * from j where price < 120", then: [*doubled]}
  - {model: "select * from orders join products using (sku)", then: ["insert into products values ('P55', 'unsold', 'food', 1)"]}
  - {model: "select order_id, rate from orders o join rates r on o.store_id = r.store_id and o.order_date between r.starts and r.ends", before: ["create table rates as select store_id, date '2024-01-01' + 5 * n::int as starts, starts + 4 as ends, n as rate from stores, range(2) t(n)"], then: ["update rates set ends = ends + 1 where store_id = 10"], second: [repeated error 1], everywhere: true}
  # unmatched
  - {model: "select order_id, name from products right join orders using (sku)", then: [*unknown], second: [unmatched warn 1], everywhere: true}
  - {model: "select order_id from orders o left join products p on o.sku = p.sku where p.sku is null", then: [*unknown]}
  - {model: "with j as (select order_id, name from orders left join products using (sku)) select * from j where name is null", then: [*unknown]}
  - {model: "with j as (select order_id, name from orders left join products using (sku)) select order_id from j", then: [*unknown]}
  - {model: "with j as (select * from orders left join products using (sku)) select * from j where status <> 'test'", then: [*unknown_test]}
  # unmapped
  - {model: "select case when status in ('paid', 'new') then 1 when status = 'sent' then 2 end as stage from orders", then: [*unknown_test], second: [unmapped warn 1], everywhere: true}
  - {model: "select sum(case status when 'paid' then amount when 'sent' then -amount end) as net from orders", then: [*unknown_test], second: [unmapped warn 1]}
  - {model: "select regexp_extract(ref, 'web/([0-9]+)', 1) as n from orders", then: [*unknown_test], second: [unmapped warn 1]}
  - {model: "select case when status <> 'test' then split_part(ref, '/', 2) end as n from orders", then: [*unknown_test]}
  - {model: "select coalesce(case status when 'paid' then 1 when 'sent' then 2 end, 0) as stage from orders", then: [*unknown_test]}
  - {model: "select case status when 'paid' then 1 when 'sent' then 2 else null end as stage from orders", then: [*unknown_test]}
  - {model: "select case status when 'paid' then 1 when 'lost' then 2 end as stage from orders", then: [*unknown_test]}
  - {model: "select case status when 'paid' then 1 when 'sent' then 2 end as stage from orders where stage > 0", then: [*unknown_test], second: [unmapped warn 1]}
  # tied
  - {model: "with n as (select *, row_number() over (partition by sku order by category) = 1 as is_first from products) select name from n where is_first", then: ["insert into products values ('P7', 'other', 'drink', 107)"], second: [tied warn 2]}
  - {model: "select sku, last(name order by category) as name from products group by 1", then: ["insert into products values ('P7', 'other', 'drink', 107)"], second: [tied warn 2]}
  - {model: "select name from products order by price desc limit 1", then: ["insert into products values ('P70', 'other', 'drink', 159)"], second: [tied warn 2]}
  - {model: "with n as (select *, row_number() over (partition by sku order by category) as rn from products) select sku, name from n where rn = 1", then: ["insert into products values ('P7', 'other', 'drink', 107)"], second: [tied warn 2], everywhere: true}
  - {model: "with n as (select *, row_number() over (partition by sku order by category) as rn from products) select sku, price from n where rn = 1", then: ["insert into products values ('P7', 'other', 'drink', 107)"]}
  - {model: "select distinct on (sku) sku, name from products order by sku, category", then: ["insert into products values ('P7', 'other', 'drink', 107)"], second: [tied warn 2]}
  - {model: "select distinct on (sku) sku, name from products order by sku, price desc", then: [*doubled, *twin]}
  - {model: "select sku, arg_max(name, category) as name from products group by 1", then: ["insert into products values ('P7', 'other', 'drink', 107)"], second: [tied warn 2]}
  - {model: "select sku, row_number() over (order by category) as n from products"}
  # misaligned
  - {model: "with b as (select region, store_id::text as store_id from stores) select * from (select store_id::text as store_id, region from stores) a union all select * from b", first: [misaligned error 40], second: [misaligned error 40], everywhere: true}
  - {model: "select sku, name from products union all select name, sku from products"}
  - {model: "select * from stores union all by name select * from (select region, store_id from stores)"}
  # missed: NEW is the filter of an incremental run.
  - {model: "select order_id, order_date, amount from orders where status <> 'test' NEW", new: "and order_date > (select max(order_date) from m)", then: [*known, *late], second: [missed error 1], everywhere: true}
  - {model: "select order_id, order_date from orders NEW", new: "where order_date > (select max(order_date) from m)", then: ["insert into orders values (901, '2024-01-10', 'P1', 1, 'paid', 5, 'x')"], second: [missed error 1]}
  - {model: "select order_id, order_date from orders where status <> 'test' NEW", new: "and order_date > (select max(order_date) from m)", then: [*known, "insert into orders values (901, '2024-01-03', 'P1', 1, 'test', 5, 'x')"]}
  - {model: "select order_id, order_date from orders NEW", new: "where order_date > (select max(order_date) from m)", then: [*known, "delete from orders where order_id < 50"]}
  - {model: "select order_date as day, sum(amount) as total from orders NEW group by 1", new: "where order_date > (select max(day) from m)", then: [*known, *late], second: [missed error 1]}
  - {model: "select order_id, amount from orders NEW", new: "where order_id > (select max(order_id) from m)", then: ["insert into orders values (-1, '2024-01-11', 'P1', 1, 'paid', 5, 'x')"], second: [missed error 1]}
  - {model: "select order_id, order_date from orders NEW", new: "where order_date >= date '2024-01-08'", config: {unique_key: order_id}, then: [*late], second: [missed error 1]}
  - {model: "select order_id, order_date from orders NEW", new: "where order_id not in (select order_id from m)", then: [*late]}
  # bad_key
  - {model: "select order_id, order_date from orders NEW", new: "where order_date >= (select max(order_date) from m)", config: {unique_key: order_id}, then: [*known, *known], second: [bad_key error 2], everywhere: true}
  - {model: "select order_id, sku from orders NEW", new: "", config: {unique_key: [order_id, sku], incremental_strategy: merge}, then: ["update orders set sku = null where order_id = 1"], second: [bad_key error 1]}
  - {model: "select order_id, order_date from orders NEW", new: "where order_date > (select max(order_date) from m)", config: {unique_key: order_id, incremental_strategy: append}, then: [*known, *known]}
