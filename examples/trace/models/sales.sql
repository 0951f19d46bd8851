{{ config(materialized='incremental') }}

select * from {{ ref('stg_sales') }}
{% if is_incremental() %}
where sold_on > (select max(sold_on) from {{ this }})
{% endif %}
