# yaml-language-server: $schema=../../../../schemas/app.schema.json
id: com.acme.merchant_revenue
name: Merchant revenue
shortName: merchant_revenue
owner: Payments
description: Revenue per merchant in five-minute windows
sql: [../../tables/paid_orders.sql, job.sql]
size: S
environments:
  dev: {}
  prod: {}
