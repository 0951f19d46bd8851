select sale_id, sold_on, sku, amount
from {{ source('raw', 'sales') }}
where status <> 'cancelled'
