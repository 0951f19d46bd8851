{{ config(materialized='table') }}

select s.sold_on, p.category, sum(s.amount) as revenue
from {{ ref('sales') }} as s
join {{ source('raw', 'products') }} as p on p.sku = s.sku
group by s.sold_on, p.category
