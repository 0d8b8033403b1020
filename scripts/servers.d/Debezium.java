import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.node.TextNode;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.JsonByteArray;
import java.io.BufferedOutputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;

/** Runs a Debezium connector, and appends its events to a file. README.md describes the arguments and the output. */
public class Debezium implements DebeziumEngine.ChangeConsumer<ChangeEvent<byte[], byte[]>> {
    private static final byte[] NULL = "null".getBytes(UTF_8);
    private static final byte[] VALUE = ",\"value\":".getBytes(UTF_8);
    private static final byte[] END = "}\n".getBytes(UTF_8);

    private final OutputStream file;
    private String topic;
    private byte[] start;
    private volatile long events;
    private volatile long firstNanos;
    private volatile long lastNanos;
    private volatile boolean isPolling;

    Debezium(OutputStream file) {
        this.file = file;
    }

    public static void main(String[] args) throws Exception {
        if (args.length < 2) {
            System.err.println("usage: java [-Dcount=EVENTS] [-Didle=SECONDS] Debezium.java PROPERTIES OUTPUT");
            System.exit(2);
        }
        System.getProperties().putIfAbsent("org.slf4j.simpleLogger.defaultLogLevel", "warn");
        try (var file = new BufferedOutputStream(new FileOutputStream(args[1], true), 1 << 20)) {
            new Debezium(file).run(properties(args[0], args[1]));
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    private static Properties properties(String path, String output) throws IOException {
        var properties = new Properties();
        properties.put("name", "debezium");
        properties.put("offset.storage.file.filename", output + ".offsets");
        properties.put("schema.history.internal", "io.debezium.storage.file.history.FileSchemaHistory");
        properties.put("schema.history.internal.file.filename", output + ".history");
        properties.put("errors.max.retries", "0");
        try (var reader = Files.newBufferedReader(Path.of(path))) {
            properties.load(reader);
        }
        return properties;
    }

    private void run(Properties properties) throws Exception {
        long count = Long.getLong("count", Long.MAX_VALUE);
        double idleNanos = Double.parseDouble(System.getProperty("idle", "10")) * 1e9;
        var ended = new CompletableFuture<Void>();
        var engine = DebeziumEngine.create(JsonByteArray.class)
            .using(properties)
            .using((succeeded, message, cause) -> {
                if (succeeded) ended.complete(null);
                else ended.completeExceptionally(new IllegalStateException(message, cause));
            })
            .using(new DebeziumEngine.ConnectorCallback() {
                @Override
                public void pollingStarted() {
                    lastNanos = System.nanoTime();
                    isPolling = true;
                    System.out.println("started");
                }
            })
            .notifying(this)
            .build();
        new Thread(engine).start();
        while (!ended.isDone() && events < count && !(isPolling && System.nanoTime() - lastNanos > idleNanos)) {
            Thread.sleep(20);
        }
        if (!ended.isDone()) engine.close();
        ended.get();
        double seconds = events == 0 ? 0 : (lastNanos - firstNanos) / 1e9;
        System.out.printf(Locale.ROOT, "{\"events\": %d, \"seconds\": %.3f}%n", events, seconds);
    }

    @Override
    public void handleBatch(
        List<ChangeEvent<byte[], byte[]>> batch, DebeziumEngine.RecordCommitter<ChangeEvent<byte[], byte[]>> committer
    ) throws InterruptedException {
        if (!batch.isEmpty()) {
            if (events == 0) firstNanos = System.nanoTime();
            write(batch);
            // A connector has one offset, so the last event's covers the batch.
            committer.markProcessed(batch.get(batch.size() - 1));
        }
        committer.markBatchFinished();
        if (!batch.isEmpty()) lastNanos = System.nanoTime();
        events += batch.size();
    }

    private void write(List<ChangeEvent<byte[], byte[]>> batch) {
        try {
            for (var event : batch) {
                if (!event.destination().equals(topic)) {
                    topic = event.destination();
                    start = ("{\"topic\":" + new TextNode(topic) + ",\"key\":").getBytes(UTF_8);
                }
                file.write(start);
                file.write(event.key() == null ? NULL : event.key());
                file.write(VALUE);
                file.write(event.value() == null ? NULL : event.value());
                file.write(END);
            }
            file.flush();
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }
}
