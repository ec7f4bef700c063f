import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.Stream;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.runtime.minicluster.MiniClusterJobClient;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.StatementSet;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;

/** Plans and runs jobs for flinkform: a JSON request per line of input, a JSON reply per line of output. */
public final class Runner {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static MiniCluster cluster;

    private Runner() {}

    /** The arguments are the scratch folder and the number of jobs at once. */
    public static void main(String[] arguments) throws IOException {
        PrintStream replies = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        System.setOut(System.err);
        int workers = Integer.parseInt(arguments[1]);
        ExecutorService pool = Executors.newFixedThreadPool(workers);
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            JsonNode request = JSON.readTree(line);
            pool.execute(() -> replies.println(serve(request, workers)));
        }
        // The input also ends when flinkform is killed, and then nobody else would clean up.
        try (Stream<Path> files = Files.walk(Path.of(arguments[0]))) {
            files.sorted(Comparator.reverseOrder()).forEach(file -> file.toFile().delete());
        } finally {
            Runtime.getRuntime().halt(0);
        }
    }

    private static ObjectNode serve(JsonNode request, int workers) {
        ObjectNode reply = JSON.createObjectNode().put("id", request.get("id").asInt());
        int statement = 0;
        try {
            Configuration settings = settings(request.get("replaces_rows").asBoolean());
            TableEnvironment tables = StreamTableEnvironment.create(
                    new OnSharedCluster(settings, workers),
                    EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(settings).build());
            for (JsonNode table : request.get("tables")) {
                tables.executeSql(table.asText());
                statement++;
            }
            StatementSet job = tables.createStatementSet();
            for (JsonNode insert : request.get("inserts")) {
                job.addInsertSql(insert.asText());
                statement++;
            }
            if (request.get("run").asBoolean()) {
                job.execute().getJobClient().orElseThrow().getJobExecutionResult().get();
            } else {
                job.explain();
            }
        } catch (Throwable failure) {
            reply.put("statement", statement);
            for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
                reply.withArray("causes").add(cause.getMessage() == null ? cause.toString() : cause.getMessage());
            }
        }
        return reply;
    }

    private static Configuration settings(boolean replacesRows) {
        Configuration settings = new Configuration();
        settings.setString("parallelism.default", "1");
        settings.setString("restart-strategy.type", "none");
        settings.setString("table.local-time-zone", "UTC");
        // A hint could otherwise point a table at another file.
        settings.setString("table.dynamic-table-options.enabled", "false");
        // Makes a keyed source replace a key's last row, as upsert-kafka does.
        settings.setString("table.exec.source.cdc-events-duplicate", String.valueOf(replacesRows));
        // Makes the watermark follow each row, so that which rows are late does not depend on timing.
        settings.setString("pipeline.auto-watermark-interval", "1 ms");
        return settings;
    }

    private static synchronized MiniCluster cluster(int slots) throws Exception {
        if (cluster == null) {
            Configuration settings = new Configuration();
            settings.setString("rest.bind-address", "127.0.0.1");
            settings.setString("rest.bind-port", "0");
            settings.setString("jobmanager.bind-host", "127.0.0.1");
            settings.setString("web.submit.enable", "false");
            MiniCluster started = new MiniCluster(new MiniClusterConfiguration.Builder()
                    .setConfiguration(settings)
                    .setNumSlotsPerTaskManager(slots)
                    .build());
            started.start();
            cluster = started;
        }
        return cluster;
    }

    /** Starting a cluster costs more than a small job, so all jobs share one. */
    @SuppressWarnings("try") // The inherited close() may throw InterruptedException.
    private static final class OnSharedCluster extends StreamExecutionEnvironment {
        private final int slots;

        OnSharedCluster(Configuration settings, int slots) {
            super(settings);
            this.slots = slots;
        }

        @Override
        public JobClient executeAsync(StreamGraph graph) throws Exception {
            JobGraph job = graph.getJobGraph();
            MiniCluster shared = cluster(slots);
            shared.submitJob(job).get();
            return new MiniClusterJobClient(
                    job.getJobID(),
                    shared,
                    Thread.currentThread().getContextClassLoader(),
                    MiniClusterJobClient.JobFinalizationBehavior.NOTHING);
        }
    }
}
