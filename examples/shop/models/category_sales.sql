{{ config(materialized='table') }}

select p.category, count(*) as orders, sum(o.amount) as revenue
from {{ source('raw', 'orders') }} as o
join {{ source('raw', 'products') }} as p on p.sku = o.sku
group by p.category
