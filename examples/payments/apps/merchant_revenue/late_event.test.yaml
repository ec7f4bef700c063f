# yaml-language-server: $schema=../../../../schemas/test.schema.json
description: A payment that arrives after its window has closed is not counted
given:
  paid_orders:
    - {order_id: o1, merchant_id: m1, amount: 10, paid_at: "2026-03-01 10:01:00"}
    - {order_id: o2, merchant_id: m1, amount: 20, paid_at: "2026-03-01 10:05:10"}
    # Out of order, but within the 30 seconds that the watermark waits.
    - {order_id: o3, merchant_id: m1, amount: 2.5, paid_at: "2026-03-01 10:04:50"}
    - {order_id: o4, merchant_id: m1, amount: 40, paid_at: "2026-03-01 10:08:00"}
    # Too late.
    - {order_id: o5, merchant_id: m1, amount: 1000, paid_at: "2026-03-01 10:02:00"}
expect:
  merchant_revenue:
    - {merchant_id: m1, window_start: "2026-03-01 10:00:00", orders: 2, revenue: 12.5}
    - {merchant_id: m1, window_start: "2026-03-01 10:05:00", orders: 2, revenue: 60}
