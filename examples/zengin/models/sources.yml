sources:
  - name: bank
    tables:
      - name: transfers
        config:
          meta:
            kenpin:
              path: data/transfers.txt
              format: fixed
              encoding: cp932
              header_record:
                starts_with: "1"
                widths: [1, 2, 1, 10, 40, 4, 4, 15, 3, 15, 1, 7, 17]
                # The sender's code and the day of the transfer
                carry: [4, 6]
              detail_record: "2"
              widths: [1, 4, 15, 3, 15, 4, 1, 7, 30, 10, 1, 10, 10, 1, 1, 7]
              trailer_record:
                starts_with: "8"
                widths: [1, 6, 12, 101]
                count: 2
                sums: {振込金額: 3}
              end_record: "9"
              match_columns: position
              columns:
                データ区分: string
                銀行番号: string
                銀行名: string
                支店番号: string
                支店名: string
                手形交換所番号: string
                預金種目: string
                口座番号: string
                受取人名: string
                振込金額: long
                新規コード: string
                顧客コード1: string
                顧客コード2: string
                振込指定区分: string
                識別表示: string
                ダミー: string
                # From the header record
                委託者コード: string
                振込指定日: string
