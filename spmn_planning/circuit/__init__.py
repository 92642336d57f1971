"""Sum-product-max networks as flat arrays, and the queries on them."""
