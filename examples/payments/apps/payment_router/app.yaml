# yaml-language-server: $schema=../../../../schemas/app.schema.json
id: com.acme.payment_router
name: Payment router
shortName: payment_router
owner: Payments
description: Sends declined payments and refunds to their own topics
sql: job.sql
generateTables: true
size: XS
environments:
  dev: {}
  prod: {}
