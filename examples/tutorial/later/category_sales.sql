{{ config(materialized='table') }}

select p.category, sum(s.amount) as revenue
from {{ ref('stg_sales') }} s
join {{ ref('stg_products') }} p on p.sku = s.sku
where s.status = 'paid'
group by p.category
