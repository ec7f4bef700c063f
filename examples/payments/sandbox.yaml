# yaml-language-server: $schema=../../schemas/sandbox.schema.json
groups: [Payments, Risk, Sales]
environments:
  dev: {}
  prod:
    approval: auto # `owner` makes new grants wait for `flinkform sandbox approve`
    flinkClusters: [flink-prod, flink-prod-2]
topics:
  orders: {owner: Sales, schema: avro/order.avsc}
  payments: {owner: Payments, schema: avro/payment.avsc}
  large-orders: {owner: Risk, schema: avro/large_order.avsc}
  paid-orders: {owner: Payments, schema: avro/paid_order.avsc}
  merchant-revenue: {owner: Payments, schema: avro/merchant_revenue.avsc}
  declined-payments: {owner: Risk, schema: avro/payment.avsc}
  refunds: {owner: Payments, schema: avro/payment.avsc}
