import static java.nio.charset.StandardCharsets.UTF_8;

import io.apicurio.registry.utils.converter.AvroConverter;
import io.debezium.transforms.ExtractNewRecordState;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.Map;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.storage.Converter;

/**
 * Kafka Connect's converters and Debezium's transform, as {@code Connect.java COMMAND REGISTRY FILE}. Each line of the
 * file is a message: its topic, key and value, with spaces between. A key or a value is in hex, or is "-" for none.
 *
 * <p>{@code to-avro} prints messages of JSON as Avro, in the same way. {@code flatten} prints each message's key and its
 * row as JSON, by way of {@link ExtractNewRecordState}. It reads JSON or Avro, as the message's first byte says.
 */
public class Connect {
    public static void main(String[] args) throws Exception {
        System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "error");
        Converter[] json = {json(true, true), json(false, true)}, avro = {avro(true, args[1]), avro(false, args[1])};
        var plain = json(false, false);
        var transform = new ExtractNewRecordState<SinkRecord>();
        transform.configure(Map.of("add.fields", "op,table", "delete.tombstone.handling.mode", "rewrite-with-tombstone"));
        var out = new PrintStream(System.out, true, UTF_8);
        for (var line : Files.readAllLines(Path.of(args[2]))) {
            var parts = line.split(" ");
            var topic = parts[0];
            byte[] keyBytes = bytes(parts[1]), valueBytes = bytes(parts[2]);
            var reader = (keyBytes == null ? valueBytes : keyBytes)[0] == 0 ? avro : json;
            var key = reader[0].toConnectData(topic, keyBytes);
            var value = reader[1].toConnectData(topic, valueBytes);
            if (args[0].equals("to-avro")) {
                var avroKey = keyBytes == null ? null : avro[0].fromConnectData(topic, key.schema(), key.value());
                var avroValue = valueBytes == null ? null : avro[1].fromConnectData(topic, value.schema(), value.value());
                out.println(topic + " " + hex(avroKey) + " " + hex(avroValue));
            } else {
                var row = transform.apply(new SinkRecord(topic, 0, key.schema(), key.value(), value.schema(), value.value(), 0));
                out.println("[" + text(plain, row.keySchema(), row.key()) + "," + text(plain, row.valueSchema(), row.value()) + "]");
            }
        }
        System.exit(0);
    }

    private static Converter json(boolean isKey, boolean hasSchema) {
        var converter = new JsonConverter();
        converter.configure(Map.of("schemas.enable", hasSchema, "decimal.format", hasSchema ? "BASE64" : "NUMERIC"), isKey);
        return converter;
    }

    /** With these settings its messages are those of Confluent's converter. */
    private static Converter avro(boolean isKey, String registry) {
        var converter = new AvroConverter<Object>();
        converter.configure(Map.of(
            "apicurio.registry.url", registry.replace("ccompat/v6", "registry/v2"),
            "apicurio.registry.auto-register", "true",
            "apicurio.registry.dereference-schema", "true",
            "apicurio.registry.as-confluent", "true",
            "apicurio.registry.use-id", "contentId",
            "apicurio.registry.headers.enabled", "false"), isKey);
        return converter;
    }

    private static String text(Converter plain, Schema schema, Object value) {
        return value == null ? "null" : new String(plain.fromConnectData("", schema, value), UTF_8);
    }

    private static byte[] bytes(String hex) {
        return hex.equals("-") ? null : HexFormat.of().parseHex(hex);
    }

    private static String hex(byte[] bytes) {
        return bytes == null ? "-" : HexFormat.of().formatHex(bytes);
    }
}
