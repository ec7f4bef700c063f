package flinkform;

import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Future;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.TextNode;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Creates, writes and reads topics with Kafka's own clients. */
final class Topics {
    private static final int RECORDS_PER_PAGE = 2000;
    private static final int BYTES_PER_PAGE = 4 << 20;

    private final Map<String, Object> broker;
    private final Registry registry;
    /** The set-up that each topic was last given in this run. */
    private final Map<String, JsonNode> prepared = new HashMap<>();

    Topics(String broker, Registry registry) {
        this.broker = Map.of("bootstrap.servers", broker);
        this.registry = registry;
    }

    /** Makes each topic and its schema exist as described. */
    synchronized JsonNode create(JsonNode topics) throws Exception {
        Map<String, JsonNode> wanted = new HashMap<>();
        topics.forEach(topic -> wanted.put(topic.get("kafkaName").asText(), topic));
        wanted.entrySet().removeAll(prepared.entrySet());
        if (wanted.isEmpty()) {
            return null;
        }
        try (Admin admin = Admin.create(broker)) {
            Set<String> existing = admin.listTopics().names().get();
            List<NewTopic> missing = new ArrayList<>();
            for (Map.Entry<String, JsonNode> entry : wanted.entrySet()) {
                String name = entry.getKey();
                JsonNode topic = entry.getValue();
                for (String part : List.of("key", "value")) {
                    if (topic.get(part).has("schema")) {
                        registry.hold(name + "-" + part, Registry.parse(topic.get(part).get("schema").asText()));
                    }
                }
                int partitions = topic.get("partitions").asInt();
                String policy = topic.get("compacted").asBoolean() ? "compact" : "delete";
                if (existing.contains(name)) {
                    alter(admin, name, partitions, policy);
                } else {
                    missing.add(new NewTopic(name, partitions, (short) 1).configs(Map.of("cleanup.policy", policy)));
                }
            }
            admin.createTopics(missing).all().get();
        }
        prepared.putAll(wanted);
        return null;
    }

    private static void alter(Admin admin, String name, int partitions, String policy) throws Exception {
        int present = admin.describeTopics(List.of(name)).allTopicNames().get().get(name).partitions().size();
        if (partitions < present) {
            throw new IOException(name + " has " + present + " partitions, and Kafka cannot take any away; set "
                    + "`partitions: " + present + "` in sandbox.yaml, or delete .flinkform/ to start afresh");
        }
        if (partitions > present) {
            admin.createPartitions(Map.of(name, NewPartitions.increaseTo(partitions))).all().get();
        }
        AlterConfigOp change = new AlterConfigOp(new ConfigEntry("cleanup.policy", policy), AlterConfigOp.OpType.SET);
        admin.incrementalAlterConfigs(Map.of(new ConfigResource(ConfigResource.Type.TOPIC, name), List.of(change)))
                .all().get();
    }

    JsonNode latestSchema(String subject) {
        List<Integer> versions = registry.versions(subject);
        if (versions.isEmpty()) {
            return null;
        }
        return new TextNode(registry.byId(versions.get(versions.size() - 1)).orElseThrow().toString());
    }

    /** Sends nothing unless every record can be encoded. */
    JsonNode produce(JsonNode request) throws Exception {
        JsonNode topic = request.get("topic");
        String name = topic.get("kafkaName").asText();
        Content keys = new Content(topic.get("key"), name + "-key", registry);
        Content values = new Content(topic.get("value"), name + "-value", registry);
        List<ProducerRecord<byte[], byte[]>> records = new ArrayList<>();
        for (JsonNode record : request.get("records")) {
            Long timestamp = record.hasNonNull("timestamp") ? record.get("timestamp").asLong() : null;
            byte[] key = keys.encode(record.get("key").textValue());
            byte[] value = values.encode(record.get("value").textValue());
            records.add(new ProducerRecord<>(name, null, timestamp, key, value));
        }
        Map<String, Object> settings = new HashMap<>(broker);
        // Keeps the order also while a new topic's leader is being chosen.
        settings.put("max.in.flight.requests.per.connection", 1);
        try (KafkaProducer<byte[], byte[]> producer =
                new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            List<Future<?>> receipts = new ArrayList<>();
            records.forEach(record -> receipts.add(producer.send(record)));
            for (Future<?> receipt : receipts) {
                receipt.get();
            }
        }
        return null;
    }

    /** One page of committed records, partition by partition, between the offsets `from` and `until`. */
    JsonNode read(JsonNode request) throws IOException {
        JsonNode topic = request.get("topic");
        String name = topic.get("kafkaName").asText();
        Content keys = new Content(topic.get("key"), name + "-key", registry);
        Content values = new Content(topic.get("value"), name + "-value", registry);
        Map<String, Object> settings = new HashMap<>(broker);
        settings.put("isolation.level", "read_committed");
        settings.put("auto.offset.reset", "earliest");
        settings.put("fetch.max.wait.ms", 10);

        ObjectNode page = Requests.JSON.createObjectNode();
        page.set("topic", topic);
        ArrayNode records = page.putArray("records");
        ObjectNode rest = page.putObject("rest");
        long bytes = 0;
        try (KafkaConsumer<byte[], byte[]> consumer =
                new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            for (int number = 0; number < topic.get("partitions").asInt(); number++) {
                TopicPartition partition = new TopicPartition(name, number);
                long next = request.get("range").get("from").path(number).asLong(0);
                JsonNode until = request.get("range").get("until").path(number);
                long end = until.isNumber() ? until.asLong() : consumer.endOffsets(List.of(partition)).get(partition);
                consumer.assign(List.of(partition));
                consumer.seek(partition, next);
                while (next < end && records.size() < RECORDS_PER_PAGE && bytes < BYTES_PER_PAGE) {
                    for (ConsumerRecord<byte[], byte[]> record : consumer.poll(Duration.ofMillis(200))) {
                        if (record.offset() < end) {
                            records.add(describe(record, keys, values));
                            bytes += record.serializedKeySize() + record.serializedValueSize();
                        }
                    }
                    next = Math.min(end, consumer.position(partition));
                }
                rest.withArray("from").add(next);
                rest.withArray("until").add(end);
            }
        }
        return page;
    }

    private static ObjectNode describe(ConsumerRecord<byte[], byte[]> record, Content keys, Content values) {
        ObjectNode description = Requests.JSON.createObjectNode()
                .put("partition", record.partition())
                .put("offset", record.offset());
        String part = "key";
        try {
            String key = keys.decode(record.key());
            part = "value";
            String value = values.decode(record.value());
            description.putObject("content").putObject("readable")
                    .put("key", key)
                    .put("value", value)
                    .put("timestamp", record.timestamp());
        } catch (IOException | RuntimeException failure) {
            String reason = failure.getMessage() == null ? failure.toString() : failure.getMessage();
            description.putObject("content").put("unreadable", "its " + part + " cannot be read: " + reason);
        }
        return description;
    }
}
