description: Small orders are left out
given:
  orders:
    - {order_id: a, amount: 99.99}
    - {order_id: b, amount: 100}
expect:
  results:
    - {order_id: b, amount: 100}
