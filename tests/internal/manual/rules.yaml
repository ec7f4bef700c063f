# The examples of docs/rules.md. TOKEN stands for the token that the plan prints.
unreadable-file:
  wrong:
    app: "sql: ../../../job.sql"
  right:
    app: "sql: job.sql"
limit-exceeded:
  wrong:
    sql: "INSERT INTO results SELECT id, …101 brackets… FROM orders;"
  right:
    sql: "INSERT INTO results SELECT id, amount FROM orders;"
invalid-yaml:
  wrong:
    app: "description: Orders: large"
  right:
    app: "description: \"Orders: large\""
unknown-key:
  wrong:
    app: "szie: S"
  right:
    app: "size: S"
duplicate-key:
  wrong:
    app: |-
      size: S
      size: M
  right:
    app: "size: M"
missing-key:
  wrong:
    app: "owner:"
  right:
    app: "owner: Team"
invalid-value:
  wrong:
    app: "visibility: hidden"
  right:
    app: "visibility: private"
duplicate-application:
  wrong:
    otherApp: "id: job"
  right:
    otherApp: "id: other"
unknown-environment:
  wrong:
    app: "environments: {production: {}}"
  right:
    app: "environments: {prod: {}}"
undefined-variable:
  wrong:
    sql: "INSERT INTO results SELECT id, ${limit} FROM orders;"
  right:
    sql: "INSERT INTO results SELECT id, ${limit} FROM orders;"
    app: "vars: {limit: 5}"
unsafe-variable:
  wrong:
    sql: "INSERT INTO results SELECT ${note}, amount FROM orders;"
    app: "vars: {note: a; b}"
  right:
    sql: "INSERT INTO results SELECT '${note}', amount FROM orders;"
    app: "vars: {note: a; b}"
unknown-revision:
  given: {}
  wrong:
    app: "environments: {prod: {sqlRevision: no-such-tag}}"
  right:
    app: "environments: {prod: {sqlRevision: '00000000'}}"
start-from:
  wrong:
    sql: "INSERT INTO results TABLE orders;"
    app: |-
      generateTables: true
      environments: {prod: {startFrom: 2023-11-14T22:00:00Z}}
  right:
    sql: "INSERT INTO results SELECT * FROM orders;"
    app: |-
      generateTables: true
      environments: {prod: {startFrom: 2023-11-14T22:00:00Z}}
forbidden-statement:
  wrong:
    sql: |-
      CREATE VIEW v AS SELECT id, amount FROM orders;
      INSERT INTO results SELECT * FROM v;
  right:
    sql: |-
      INSERT INTO results
      WITH v AS (SELECT id, amount FROM orders) SELECT * FROM v;
reserved-property:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json', 'properties.bootstrap.servers' = 'kafka:9092');
      INSERT INTO t SELECT id, amount FROM orders;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json');
      INSERT INTO t SELECT id, amount FROM orders;
unsupported-connector:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'print');
      INSERT INTO t SELECT id, amount FROM orders;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json');
      INSERT INTO t SELECT id, amount FROM orders;
missing-statement-set:
  wrong:
    sql: |-
      INSERT INTO results SELECT id, amount FROM orders;
      INSERT INTO results SELECT customer, amount FROM orders;
  right:
    sql: |-
      BEGIN STATEMENT SET;
      INSERT INTO results SELECT id, amount FROM orders;
      INSERT INTO results SELECT customer, amount FROM orders;
      END;
missing-insert:
  wrong:
    sql: "-- to do"
  right:
    sql: "INSERT INTO results SELECT id, amount FROM orders;"
syntax:
  wrong:
    sql: "INSERT INTO results SELECT id, amount FROM orders WHERE amount != 0;"
  right:
    sql: "INSERT INTO results SELECT id, amount FROM orders WHERE amount <> 0;"
reserved-word:
  wrong:
    sql: "INSERT INTO results SELECT id, amount AS value FROM orders;"
  right:
    sql: "INSERT INTO results SELECT id, amount AS `value` FROM orders;"
wrong-quotes:
  wrong:
    sql: "INSERT INTO results SELECT \"all\", amount FROM orders;"
  right:
    sql: "INSERT INTO results SELECT 'all', amount FROM orders;"
invalid-type:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id TEXT, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json');
      INSERT INTO t SELECT id, amount FROM orders;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json');
      INSERT INTO t SELECT id, amount FROM orders;
topic-pattern:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = 't', 'value.format' = 'json');
      INSERT INTO t SELECT id, amount FROM orders;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json');
      INSERT INTO t SELECT id, amount FROM orders;
unknown-table:
  wrong:
    sql: "INSERT INTO results SELECT id, amount FROM Orders;"
  right:
    sql: "INSERT INTO results SELECT id, amount FROM orders;"
unknown-column:
  wrong:
    sql: "INSERT INTO results SELECT id, amonut FROM orders;"
  right:
    sql: "INSERT INTO results SELECT id, amount FROM orders;"
ambiguous-column:
  wrong:
    sql: "INSERT INTO results SELECT id, b.amount FROM orders a JOIN orders b ON a.id = b.customer;"
  right:
    sql: "INSERT INTO results SELECT a.id, b.amount FROM orders a JOIN orders b ON a.id = b.customer;"
duplicate-name:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, id INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json');
      INSERT INTO t SELECT id, amount FROM orders;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json');
      INSERT INTO t SELECT id, amount FROM orders;
unknown-function:
  wrong:
    sql: "INSERT INTO results SELECT id, LENGTH(id) FROM orders;"
  right:
    sql: "INSERT INTO results SELECT id, CHAR_LENGTH(id) FROM orders;"
function-arguments:
  wrong:
    sql: "INSERT INTO results SELECT CONCAT(id, amount), amount FROM orders;"
  right:
    sql: "INSERT INTO results SELECT CONCAT(id, CAST(amount AS STRING)), amount FROM orders;"
operand-type:
  wrong:
    sql: "INSERT INTO results SELECT id, amount FROM orders WHERE amount = '5';"
  right:
    sql: "INSERT INTO results SELECT id, amount FROM orders WHERE amount = 5;"
invalid-literal:
  wrong:
    sql: "INSERT INTO results SELECT id, amount FROM orders WHERE ts > NOW() - INTERVAL '100' DAY;"
  right:
    sql: "INSERT INTO results SELECT id, amount FROM orders WHERE ts > NOW() - INTERVAL '100' DAY(3);"
group-by:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'upsert-kafka', 'topic' = '${topic:t}', 'key.format' = 'raw', 'value.format' = 'json');
      INSERT INTO t SELECT id, amount FROM orders GROUP BY id;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'upsert-kafka', 'topic' = '${topic:t}', 'key.format' = 'raw', 'value.format' = 'json');
      INSERT INTO t SELECT id, SUM(amount) FROM orders GROUP BY id;
column-count:
  wrong:
    sql: "INSERT INTO results SELECT * FROM orders;"
  right:
    sql: "INSERT INTO results SELECT id, amount FROM orders;"
column-type:
  wrong:
    sql: "INSERT INTO results SELECT id, amount * 1.5 FROM orders;"
  right:
    sql: "INSERT INTO results SELECT id, CAST(amount * 1.5 AS INT) FROM orders;"
primary-key:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'upsert-kafka', 'topic' = '${topic:t}', 'key.format' = 'raw', 'value.format' = 'json');
      INSERT INTO t SELECT id, amount FROM orders;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'upsert-kafka', 'topic' = '${topic:t}', 'key.format' = 'raw', 'value.format' = 'json');
      INSERT INTO t SELECT id, amount FROM orders;
metadata:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, `offset` BIGINT METADATA)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json');
      INSERT INTO t SELECT id, amount, 0 FROM orders;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, `offset` BIGINT METADATA VIRTUAL)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json');
      INSERT INTO t SELECT id, amount FROM orders;
watermark:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, ts TIMESTAMP, WATERMARK FOR ts AS ts)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json', 'scan.startup.mode' = 'earliest-offset');
      INSERT INTO results SELECT id, amount FROM t;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json', 'scan.startup.mode' = 'earliest-offset');
      INSERT INTO results SELECT id, amount FROM t;
time-attribute:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, ts TIMESTAMP(3))
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json', 'scan.startup.mode' = 'earliest-offset');
      INSERT INTO results SELECT id, SUM(amount)
      FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE))
      GROUP BY id, window_start, window_end;
  right:
    sql: |-
      INSERT INTO results SELECT id, SUM(amount)
      FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' MINUTE))
      GROUP BY id, window_start, window_end;
updates-into-append:
  wrong:
    sql: "INSERT INTO results SELECT id, SUM(amount) FROM orders GROUP BY id;"
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'upsert-kafka', 'topic' = '${topic:t}', 'key.format' = 'raw', 'value.format' = 'json');
      INSERT INTO t SELECT id, SUM(amount) FROM orders GROUP BY id;
not-in-streaming:
  wrong:
    sql: "INSERT INTO results SELECT id, amount FROM orders ORDER BY amount;"
  right:
    sql: "INSERT INTO results SELECT id, amount FROM orders;"
invalid-option:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json', 'scan.startup.mode' = 'earliest');
      INSERT INTO results SELECT id, amount FROM t;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json', 'scan.startup.mode' = 'earliest-offset');
      INSERT INTO results SELECT id, amount FROM t;
missing-option:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json', 'key.fields' = 'id');
      INSERT INTO t SELECT id, amount FROM orders;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json', 'key.fields' = 'id', 'key.format' = 'raw');
      INSERT INTO t SELECT id, amount FROM orders;
schema-mismatch:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'scan.startup.mode' = 'earliest-offset', 'value.format' = 'avro-confluent');
      INSERT INTO orders (id, amount) SELECT id, amount FROM t;
    avsc: "{\"type\": \"record\", \"name\": \"Result\", \"fields\": [{\"name\": \"id\", \"type\": \"string\"}, {\"name\": \"amount\", \"type\": \"string\"}]}"
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'scan.startup.mode' = 'earliest-offset', 'value.format' = 'avro-confluent');
      INSERT INTO orders (id, amount) SELECT id, amount FROM t;
    avsc: "{\"type\": \"record\", \"name\": \"Result\", \"fields\": [{\"name\": \"id\", \"type\": \"string\"}, {\"name\": \"amount\", \"type\": \"int\"}]}"
unbounded-state:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'upsert-kafka', 'topic' = '${topic:t}', 'key.format' = 'raw', 'value.format' = 'json');
      INSERT INTO t SELECT id, SUM(amount) FROM orders GROUP BY id;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'upsert-kafka', 'topic' = '${topic:t}', 'key.format' = 'raw', 'value.format' = 'json');
      INSERT INTO t SELECT /*+ STATE_TTL('orders' = '7d') */ id, SUM(amount) FROM orders GROUP BY id;
null-into-not-null:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (amount INT NOT NULL)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json');
      INSERT INTO t SELECT TRY_CAST(id AS INT) FROM orders;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (amount INT NOT NULL)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json');
      INSERT INTO t SELECT COALESCE(TRY_CAST(id AS INT), 0) FROM orders;
sink-key:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, customer STRING, amount INT, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'upsert-kafka', 'topic' = '${topic:t}', 'key.format' = 'json', 'value.format' = 'json');
      INSERT INTO t SELECT /*+ STATE_TTL('orders' = '7d') */ id, customer, SUM(amount) FROM orders GROUP BY id, customer;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, customer STRING, amount INT, PRIMARY KEY (id, customer) NOT ENFORCED)
        WITH ('connector' = 'upsert-kafka', 'topic' = '${topic:t}', 'key.format' = 'json', 'value.format' = 'json');
      INSERT INTO t SELECT /*+ STATE_TTL('orders' = '7d') */ id, customer, SUM(amount) FROM orders GROUP BY id, customer;
non-deterministic-update:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'upsert-kafka', 'topic' = '${topic:t}', 'key.format' = 'json', 'value.format' = 'json');
      INSERT INTO t SELECT /*+ STATE_TTL('orders' = '7d') */ CONCAT(id, CAST(NOW() AS STRING)), SUM(amount) FROM orders GROUP BY id;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'upsert-kafka', 'topic' = '${topic:t}', 'key.format' = 'json', 'value.format' = 'json');
      INSERT INTO t SELECT /*+ STATE_TTL('orders' = '7d') */ id, SUM(amount) FROM orders GROUP BY id;
idle-partition:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json', 'scan.startup.mode' = 'earliest-offset');
      INSERT INTO results SELECT id, CAST(COUNT(*) AS INT)
      FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' DAY)) GROUP BY id, window_start, window_end;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json', 'scan.startup.mode' = 'earliest-offset',
        'scan.watermark.idle-timeout' = '1 min');
      INSERT INTO results SELECT id, CAST(COUNT(*) AS INT)
      FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' DAY)) GROUP BY id, window_start, window_end;
window-offset:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json', 'scan.startup.mode' = 'earliest-offset',
        'scan.watermark.idle-timeout' = '1 min');
      INSERT INTO results SELECT id, CAST(COUNT(*) AS INT)
      FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' DAY, INTERVAL '-1' HOUR)) GROUP BY id, window_start, window_end;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, ts TIMESTAMP(3), shifted AS ts + INTERVAL '1' HOUR, WATERMARK FOR shifted AS shifted)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json', 'scan.startup.mode' = 'earliest-offset',
        'scan.watermark.idle-timeout' = '1 min');
      INSERT INTO results SELECT id, CAST(COUNT(*) AS INT)
      FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(shifted), INTERVAL '1' DAY)) GROUP BY id, window_start, window_end;
doubtful-query:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (`user` STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json', 'scan.startup.mode' = 'earliest-offset');
      INSERT INTO results SELECT user, amount FROM t;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (`user` STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json', 'scan.startup.mode' = 'earliest-offset');
      INSERT INTO results SELECT `user`, amount FROM t;
feedback-loop:
  wrong:
    sql: "INSERT INTO orders SELECT * FROM orders WHERE amount > 0;"
  right:
    sql: "INSERT INTO results SELECT id, amount FROM orders;"
shared-upsert-topic:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'upsert-kafka', 'topic' = '${topic:t}', 'key.format' = 'raw', 'value.format' = 'json');
      INSERT INTO t SELECT id, amount FROM orders;
    other: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'upsert-kafka', 'topic' = '${topic:t}', 'key.format' = 'raw', 'value.format' = 'json');
      INSERT INTO t SELECT id, amount FROM orders;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'upsert-kafka', 'topic' = '${topic:t}', 'key.format' = 'raw', 'value.format' = 'json');
      INSERT INTO t SELECT id, amount FROM orders;
unused-table:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json');
      INSERT INTO results SELECT id, amount FROM orders;
  right:
    sql: "INSERT INTO results SELECT id, amount FROM orders;"
swapped-columns:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, customer STRING)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json');
      INSERT INTO t SELECT customer, id FROM orders;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, customer STRING)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json');
      INSERT INTO t SELECT id, customer FROM orders;
no-startup-mode:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json');
      INSERT INTO results SELECT id, amount FROM t;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json', 'scan.startup.mode' = 'earliest-offset');
      INSERT INTO results SELECT id, amount FROM t;
group-offsets:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING)
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'value.format' = 'json',
          'scan.startup.mode' = 'group-offsets');
      INSERT INTO orders (id) SELECT id FROM t;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING)
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'value.format' = 'json',
          'scan.startup.mode' = 'group-offsets', 'properties.group.id' = '${topic:job}', 'properties.auto.offset.reset' = 'earliest');
      INSERT INTO orders (id) SELECT id FROM t;
transaction-timeout:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING)
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'value.format' = 'json',
          'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = '${topic:job}');
      INSERT INTO t SELECT id FROM orders;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING)
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'value.format' = 'json',
          'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = '${topic:job}',
          'properties.transaction.timeout.ms' = '900000');
      INSERT INTO t SELECT id FROM orders;
shared-transactional-prefix:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING)
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'value.format' = 'json',
          'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = '${topic:job}',
          'properties.transaction.timeout.ms' = '900000');
      INSERT INTO t SELECT id FROM orders;
    other: |-
      CREATE TEMPORARY TABLE t (id STRING)
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'value.format' = 'json',
          'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = '${topic:job}',
          'properties.transaction.timeout.ms' = '900000');
      INSERT INTO t SELECT id FROM orders;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING)
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'value.format' = 'json',
          'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = '${topic:job}',
          'properties.transaction.timeout.ms' = '900000');
      INSERT INTO t SELECT id FROM orders;
    other: |-
      CREATE TEMPORARY TABLE t (id STRING)
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'value.format' = 'json',
          'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = '${topic:other}',
          'properties.transaction.timeout.ms' = '900000');
      INSERT INTO t SELECT id FROM orders;
client-id-pattern:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING)
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'value.format' = 'json',
          'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = 'results',
          'properties.transaction.timeout.ms' = '900000');
      INSERT INTO t SELECT id FROM orders;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING)
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'value.format' = 'json',
          'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = '${topic:job}-results',
          'properties.transaction.timeout.ms' = '900000');
      INSERT INTO t SELECT id FROM orders;
unreadable-record:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING NOT NULL)
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'scan.startup.mode' = 'earliest-offset', 'value.format' = 'avro-confluent');
      INSERT INTO orders (id) SELECT id FROM t;
    avsc: '{"type": "record", "name": "Result", "fields": [{"name": "id", "type": ["null", "string"]}]}'
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING)
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'scan.startup.mode' = 'earliest-offset', 'value.format' = 'avro-confluent');
      INSERT INTO orders (id) SELECT id FROM t;
    avsc: '{"type": "record", "name": "Result", "fields": [{"name": "id", "type": ["null", "string"]}]}'
unwritable-record:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING NOT NULL)
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'value.format' = 'avro-confluent');
      INSERT INTO t SELECT id FROM orders;
    avsc: '{"type": "record", "name": "Result", "fields": [{"name": "id", "type": "string"}]}'
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING NOT NULL)
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'value.format' = 'avro-confluent',
          'value.avro-confluent.schema' = '{"type": "record", "name": "Result", "fields": [{"name": "id", "type": "string"}]}');
      INSERT INTO t SELECT id FROM orders;
    avsc: '{"type": "record", "name": "Result", "fields": [{"name": "id", "type": "string"}]}'
misread-field:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (paid TIMESTAMP(3))
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'scan.startup.mode' = 'earliest-offset', 'value.format' = 'avro-confluent');
      INSERT INTO orders (id) SELECT CAST(paid AS STRING) FROM t;
    avsc: '{"type": "record", "name": "Result", "fields": [{"name": "paid", "type": {"type": "long", "logicalType": "timestamp-micros"}}]}'
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (paid BIGINT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:results}', 'scan.startup.mode' = 'earliest-offset', 'value.format' = 'avro-confluent');
      INSERT INTO orders (id) SELECT CAST(TO_TIMESTAMP_LTZ(paid / 1000, 3) AS STRING) FROM t;
    avsc: '{"type": "record", "name": "Result", "fields": [{"name": "paid", "type": {"type": "long", "logicalType": "timestamp-micros"}}]}'
unknown-symbol:
  wrong:
    app: "generateTables: true"
    sql: "INSERT INTO results SELECT 'key', 'FRIST';"
    avsc: '{"type": "record", "name": "Result", "fields": [{"name": "id", "type": {"type": "enum", "name": "Id", "symbols": ["FIRST", "LAST"]}}]}'
  right:
    app: "generateTables: true"
    sql: "INSERT INTO results SELECT 'key', 'FIRST';"
    avsc: '{"type": "record", "name": "Result", "fields": [{"name": "id", "type": {"type": "enum", "name": "Id", "symbols": ["FIRST", "LAST"]}}]}'
doubtful-option:
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json', 'sink.acknowledge-everything' = 'true');
      INSERT INTO t SELECT id, amount FROM orders;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT)
        WITH ('connector' = 'kafka', 'topic' = '${topic:t}', 'value.format' = 'json');
      INSERT INTO t SELECT id, amount FROM orders;
unchecked-columns:
  wrong:
    app: "generateTables: true"
    sql: "INSERT INTO results SELECT * FROM orders;"
  right:
    app: "generateTables: true"
    sql: "INSERT INTO results SELECT `key`, `value`, 1 FROM orders;"
    sandbox: "topics: {orders: {value: string}, results: {}}"
    avsc: "{\"type\": \"record\", \"name\": \"Result\", \"fields\": [{\"name\": \"id\", \"type\": \"string\"}, {\"name\": \"amount\", \"type\": \"int\"}]}"
unknown-group:
  wrong:
    sandbox: "groups: [Payments]"
  right:
    sandbox: "groups: [Team]"
unknown-topic:
  wrong:
    sandbox: "topics: {orders: {value: json}}"
  right:
    sandbox: "topics: {orders: {value: json}, results: {value: json}}"
no-cluster:
  given:
    otherApp: "size: S"
    app: "# deleted"
  wrong:
    app: "environments: {prod: {flinkCluster: three}}"
  right:
    app: "environments: {prod: {flinkCluster: two}}"
unreadable:
  given: {}
  wrong:
    fault: "{fault: server-error, request: /status, times: 99}"
  right: {}
wrong-application-type:
  given: {}
  wrong:
    byHand: "makes a connector with this short name"
  right: {}
likely-rename:
  given: {}
  wrong:
    app: "shortName: renamed"
  right:
    app: "name: Renamed"
other-project:
  given:
    stamp: "project=shop becomes project=other"
  wrong: {}
  right:
    flags: "--take-over"
newer-stamp:
  given: {}
  wrong:
    stamp: "flinkform:1 becomes flinkform:2"
  right: {}
needs-consent:
  given: {}
  wrong:
    app: "environments: {prod: {state: undeployed}}"
  right:
    app: "environments: {prod: {state: undeployed, discardState: TOKEN}}"
incompatible-edit:
  given:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'upsert-kafka', 'topic' = '${topic:t}', 'key.format' = 'raw', 'value.format' = 'json');
      INSERT INTO t SELECT id, SUM(amount) FROM orders GROUP BY id;
  wrong:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'upsert-kafka', 'topic' = '${topic:t}', 'key.format' = 'raw', 'value.format' = 'json');
      INSERT INTO t SELECT id, SUM(amount) FROM orders GROUP BY id, customer;
  right:
    sql: |-
      CREATE TEMPORARY TABLE t (id STRING, amount INT, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'upsert-kafka', 'topic' = '${topic:t}', 'key.format' = 'raw', 'value.format' = 'json');
      INSERT INTO t SELECT id, SUM(amount) FROM orders GROUP BY id, customer;
    app: "environments: {prod: {discardState: TOKEN}}"
unknown-verdict:
  given: {}
  wrong:
    sql: "INSERT INTO results SELECT id, amount FROM orders WHERE amount > 1 AND ASCII('a') = 97;"
  right:
    sql: "INSERT INTO results SELECT id, amount FROM orders WHERE amount > 1 AND ASCII('a') = 97;"
    app: "environments: {prod: {tryResume: TOKEN}}"
moved-start:
  given: {}
  wrong:
    app: "environments: {prod: {startFrom: 2023-11-14T22:00:00Z}}"
  right:
    app: "environments: {prod: {startFrom: 2023-11-14T22:00:00Z, discardState: TOKEN}}"
unsafe-start:
  given:
    app: "environments: {prod: {startFrom: 2023-11-14T20:00:00Z}}"
  wrong:
    app: "environments: {prod: {startFrom: 2023-11-14T20:00:00Z, discardState: TOKEN}}"
  right:
    app: "environments: {prod: {startFrom: 2023-11-14T22:00:00Z, discardState: TOKEN}}"
drift:
  given:
    byHand: "stops the job"
  wrong: {}
  right:
    flags: "--overwrite-drift"
grant-closed:
  given:
    byHand: "revokes a grant"
  wrong:
    app: "size: L"
  right:
    app: "size: L"
    flags: "--request-again"
busy:
  given: {}
  wrong:
    app: "size: L"
    fault: "{fault: unknown-status}"
  right:
    app: "size: L"
stale-edit:
  given:
    sql: "INSERT INTO results SELECT id, SUM(amount) FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' HOUR)) GROUP BY id, window_start, window_end;"
  wrong:
    project: "policy: {onStale: block}"
    sql: "INSERT INTO results SELECT id, MAX(amount) FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' HOUR)) GROUP BY id, window_start, window_end;"
  right:
    project: "policy: {onStale: block}"
    sql: "INSERT INTO results SELECT id, MAX(amount) FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' HOUR)) GROUP BY id, window_start, window_end;"
    app: "environments: {prod: {tryResume: TOKEN}}"
policy:
  wrong:
    project: "policy: {sizes: [S, M]}"
    app: "size: XL"
  right:
    project: "policy: {sizes: [S, M]}"
    app: "size: M"
not-promoted:
  given: {}
  wrong:
    project: "environments: {prod: {revision: FIRST_COMMIT, flinkCluster: one}}"
    other: "INSERT INTO results SELECT customer, amount FROM orders;"
  right:
    other: "INSERT INTO results SELECT customer, amount FROM orders;"
earlier-environment:
  given:
    app: "environments: {dev: {}, prod: {}}"
  wrong:
    sql: "INSERT INTO results SELECT id, amount FROM orders UNION ALL SELECT customer, amount FROM orders;"
    app: "environments: {dev: {}, prod: {discardState: TOKEN}}"
  right:
    sql: "INSERT INTO results SELECT id, amount FROM orders UNION ALL SELECT customer, amount FROM orders;"
    app: "environments: {dev: {discardState: TOKEN}, prod: {discardState: TOKEN}}"
older-commit:
  given:
    committed: "INSERT INTO results SELECT id, amount + 1 FROM orders;"
  wrong:
    flags: "--ref FIRST_COMMIT"
  right: {}
prune-refused:
  given: {}
  wrong:
    app: "# deleted"
    flags: "--prune"
  right:
    app: "environments: {}"
    flags: "--prune"
stale-token:
  given: {}
  wrong:
    app: "environments: {prod: {discardState: st-8d41e6b2}}"
  right: {}
orphaned:
  given: {}
  wrong:
    app: "environments: {}"
  right:
    app: "environments: {}"
    flags: "--prune"
unused-grant:
  given:
    app: "topics: {consume: [extra]}"
  wrong: {}
  right:
    app: "topics: {consume: [extra]}"
unhealthy:
  given: {}
  wrong:
    fault: "{fault: unknown-status}"
  right: {}
unconfirmed:
  given: {}
  wrong:
    app: "size: XXL"
  right:
    app: "size: XL"
unknown-commit:
  given: {}
  wrong:
    stamp: "commit=0000 becomes commit=abcd"
  right: {}
duplicate-topic:
  wrong:
    topic: "name: results"
    otherTopic: "name: results"
  right:
    topic: "name: results"
    otherTopic: "name: refunds"
foreign-topic:
  wrong:
    sandbox: "topics: {orders: {value: json}, results: {value: json, owner: Sales}}"
    topic: "owner: Team"
  right:
    sandbox: "topics: {orders: {value: json}, results: {value: json, owner: Sales}}"
impossible-topic-change:
  given:
    topic: "partitions: 3"
  wrong:
    topic: "partitions: 6"
  right:
    topic: "partitions: 3"
risky-topic-change:
  given:
    topic: "retention: 30d"
  wrong:
    topic: "retention: 7d"
  right:
    topic: "retention: 7d\nenvironments: {prod: {accept: TOKEN}}"
topic-not-ready:
  wrong:
    sandbox: "{groups: [Team], topics: {orders: {value: json}}}"
    topic: "owner: Taem"
  right:
    sandbox: "{groups: [Team], topics: {orders: {value: json}}}"
    topic: "owner: Team"
dropped-topic:
  given:
    topic: "environments: {dev: {}, prod: {}}"
  wrong:
    topic: "environments: {prod: {}}"
  right:
    topic: "environments: {dev: {}, prod: {}}"
