# yaml-language-server: $schema=../../../../schemas/test.schema.json
description: Each payment goes to the topic for its status, or nowhere
given:
  payments: payments.jsonl
expect:
  declined_payments:
    - {payment_id: p2, status: DECLINED, amount: 35}
  refunds:
    - {payment_id: p3, status: REFUNDED, amount: 12.5}
