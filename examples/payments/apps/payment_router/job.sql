BEGIN STATEMENT SET;

INSERT INTO declined_payments
SELECT * FROM payments WHERE status = 'DECLINED';

INSERT INTO refunds
SELECT * FROM payments WHERE status = 'REFUNDED';

END;
