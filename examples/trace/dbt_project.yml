name: tea_shop
profile: tea_shop
