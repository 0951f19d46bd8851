select
    振込指定日,
    銀行番号,
    支店番号,
    口座番号,
    受取人名,
    振込金額 as 金額
from {{ source('bank', 'transfers') }}
