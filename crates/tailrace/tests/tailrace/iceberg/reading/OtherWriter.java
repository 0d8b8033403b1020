// Writes tables with Iceberg's own library. Each line of its input is a request, and each line of its output an answer.

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.util.*;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.iceberg.*;
import org.apache.iceberg.data.*;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.deletes.BaseDVFileWriter;
import org.apache.iceberg.deletes.PositionDelete;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.hadoop.HadoopTables;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.mapping.MappingUtil;
import org.apache.iceberg.mapping.NameMappingParser;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;

public class OtherWriter {
    static final HadoopTables TABLES = new HadoopTables();
    static final AtomicInteger IDS = new AtomicInteger();

    public static void main(String[] arguments) throws IOException {
        var json = new ObjectMapper();
        for (var input = new Scanner(System.in, "UTF-8"); input.hasNextLine(); ) {
            var request = json.readTree(input.nextLine());
            try {
                System.out.println(json.writeValueAsString(Map.of("snapshot", apply(request))));
            } catch (Exception error) {
                System.out.println(json.writeValueAsString(Map.of("error", error + " at " + error.getStackTrace()[0])));
            }
        }
    }

    /** Gives the id of the table's current snapshot after the request, or 0. */
    static long apply(JsonNode request) throws IOException {
        var table = request.has("create") ? create(request) : TABLES.load(request.get("path").asText());
        if (request.has("append")) {
            var append = table.newAppend();
            write(table, records(table.schema(), request.get("append"))).forEach(append::appendFile);
            append.commit();
        } else if (request.has("delete") || request.has("delete_equal")) {
            var delta = table.newRowDelta();
            write(table, records(table.schema(), request.path("add"))).forEach(delta::addRows);
            deleteByPosition(table, request.path("delete"), delta);
            deleteByEquality(table, request.path("delete_equal"), delta);
            delta.commit();
        } else if (request.has("overwrite")) {
            var overwrite = table.newOverwrite().overwriteByRowFilter(Expressions.alwaysTrue());
            write(table, records(table.schema(), request.get("overwrite"))).forEach(overwrite::addFile);
            overwrite.commit();
        } else if (request.has("compact")) {
            var rewrite = table.newRewrite().validateFromSnapshot(table.currentSnapshot().snapshotId());
            table.newScan().planFiles().forEach(task -> rewrite.deleteFile(task.file()));
            write(table, IcebergGenerics.read(table).build()).forEach(rewrite::addFile);
            rewrite.commit();
        } else if (request.has("import")) {
            var mapping = NameMappingParser.toJson(MappingUtil.create(table.schema()));
            table.updateProperties().set(TableProperties.DEFAULT_NAME_MAPPING, mapping).commit();
            var file = DataFiles.builder(table.spec())
                    .withInputFile(table.io().newInputFile(request.get("import").asText()))
                    .withPartitionPath(request.get("partition").asText())
                    .withRecordCount(request.get("rows").asLong());
            table.newAppend().appendFile(file.build()).commit();
        } else if (request.has("roll_back_to")) {
            table.manageSnapshots().rollbackTo(request.get("roll_back_to").asLong()).commit();
        } else if (request.has("expire_all_but")) {
            var kept = request.get("expire_all_but").asInt();
            table.expireSnapshots().expireOlderThan(Long.MAX_VALUE).retainLast(kept).commit();
        } else if (request.has("alter")) {
            alter(table, request.get("alter"));
        }
        return table.currentSnapshot() == null ? 0 : table.currentSnapshot().snapshotId();
    }

    static Table create(JsonNode request) {
        var columns = new Schema(type(request.get("create")).asStructType().fields());
        var spec = PartitionSpec.builderFor(columns);
        request.path("partition_by").forEach(name -> spec.identity(name.asText()));
        var properties = new HashMap<String, String>();
        request.path("properties").properties().forEach(it -> properties.put(it.getKey(), it.getValue().asText()));
        var table = TABLES.create(columns, spec.build(), properties, request.get("path").asText());
        if (request.has("key")) {
            var key = request.get("key").asText();
            table.updateSchema().allowIncompatibleChanges().requireColumn(key).setIdentifierFields(key).commit();
        }
        return table;
    }

    static void alter(Table table, JsonNode changes) {
        var update = table.updateSchema();
        for (var change : changes) {
            var name = change.get(1).asText();
            switch (change.get(0).asText()) {
                case "add" -> update.addColumn(name, type(change.get(2)));
                case "add_to" -> update.addColumn(name, change.get(2).asText(), type(change.get(3)));
                case "add_default" ->
                        update.addColumn(name, type(change.get(2)), Expressions.lit(change.get(3).asText()));
                case "rename" -> update.renameColumn(name, change.get(2).asText());
                case "widen" -> update.updateColumn(name, type(change.get(2)).asPrimitiveType());
                case "drop" -> update.deleteColumn(name);
                default -> throw new IllegalArgumentException(change.toString());
            }
        }
        update.commit();
    }

    /** A name is a primitive type, an object a struct, an array of one type a list, and one of two a map. */
    static Type type(JsonNode written) {
        if (written.isTextual()) {
            return Types.fromTypeName(written.asText());
        } else if (written.isObject()) {
            var fields = written.properties().stream();
            return Types.StructType.of(
                    fields.map(it ->
                            Types.NestedField.optional(IDS.incrementAndGet(), it.getKey(), type(it.getValue())))
                            .toList());
        } else if (written.size() == 1) {
            return Types.ListType.ofOptional(IDS.incrementAndGet(), type(written.get(0)));
        }
        return Types.MapType.ofOptional(
                IDS.incrementAndGet(), IDS.incrementAndGet(), type(written.get(0)), type(written.get(1)));
    }

    static List<Record> records(Schema schema, JsonNode rows) {
        return rows.valueStream().map(row -> (Record) value(schema.asStruct(), row)).toList();
    }

    static Object value(Type type, JsonNode value) {
        if (value == null || value.isNull()) {
            return null;
        }
        return switch (type.typeId()) {
            case STRUCT -> {
                var record = GenericRecord.create(type.asStructType());
                type.asStructType().fields().forEach(it ->
                        record.setField(it.name(), value(it.type(), value.get(it.name()))));
                yield record;
            }
            case LIST -> value.valueStream().map(item -> value(type.asListType().elementType(), item)).toList();
            case MAP -> {
                var map = new LinkedHashMap<String, Object>();
                value.properties().forEach(it ->
                        map.put(it.getKey(), value(type.asMapType().valueType(), it.getValue())));
                yield map;
            }
            case DATE -> LocalDate.parse(value.asText());
            case TIME -> LocalTime.parse(value.asText());
            case TIMESTAMP, TIMESTAMP_NANO ->
                value.asText().endsWith("Z")
                        ? OffsetDateTime.parse(value.asText()) : LocalDateTime.parse(value.asText());
            case FIXED -> HexFormat.of().parseHex(value.asText());
            default -> SingleValueParser.fromJson(type, value);
        };
    }

    static Map<PartitionKey, List<Record>> byPartition(Table table, Schema schema, Iterable<Record> rows) {
        var groups = new LinkedHashMap<PartitionKey, List<Record>>();
        for (var row : rows) {
            var key = new PartitionKey(table.spec(), schema);
            key.partition(new InternalRecordWrapper(schema.asStruct()).wrap(row));
            groups.computeIfAbsent(key, absent -> new ArrayList<>()).add(row);
        }
        return groups;
    }

    static OutputFileFactory files(Table table) {
        return OutputFileFactory.builderFor(table, 0, 0).build();
    }

    static List<DataFile> write(Table table, Iterable<Record> rows) throws IOException {
        var files = new ArrayList<DataFile>();
        for (var group : byPartition(table, table.schema(), rows).entrySet()) {
            var writers = new GenericFileWriterFactory.Builder(table).build();
            var writer = writers.newDataWriter(files(table).newOutputFile(), table.spec(), group.getKey());
            writer.write(group.getValue());
            writer.close();
            files.add(writer.toDataFile());
        }
        return files;
    }

    /** Writes a position delete file for each partition, or in format 3 a deletion vector for each data file. */
    static void deleteByPosition(Table table, JsonNode ids, RowDelta delta) throws IOException {
        var wanted = new HashSet<>(ids.valueStream().map(JsonNode::asLong).toList());
        var tasks = new TreeMap<String, FileScanTask>();
        table.newScan().planFiles().forEach(task -> tasks.put(task.file().location(), task));
        var places =
                new Schema(table.schema().findField("id"), MetadataColumns.FILE_PATH, MetadataColumns.ROW_POSITION);
        var positions = new TreeMap<String, List<Long>>();
        for (var row : IcebergGenerics.read(table).project(places).build()) {
            if (wanted.contains(row.get(0, Number.class).longValue())) {
                positions.computeIfAbsent(row.get(1, String.class), path ->
                        new ArrayList<>()).add(row.get(2, Long.class));
            }
        }
        if (TableUtil.formatVersion(table) >= 3) {
            var loader = new BaseDeleteLoader(file -> table.io().newInputFile(file));
            var names = OutputFileFactory.builderFor(table, 0, 0).format(FileFormat.PUFFIN).build();
            var writer = new BaseDVFileWriter(names, path -> {
                var earlier = tasks.get(path).deletes().stream().filter(it ->
                        it.content() == FileContent.POSITION_DELETES);
                return loader.loadPositionDeletes(earlier.toList(), path);
            });
            positions.forEach((path, rows) ->
                    rows.forEach(row -> writer.delete(path, row, table.spec(), tasks.get(path).partition())));
            writer.close();
            writer.result().deleteFiles().forEach(delta::addDeletes);
            writer.result().rewrittenDeleteFiles().forEach(delta::removeDeletes);
            delta.validateFromSnapshot(table.currentSnapshot().snapshotId());
            return;
        }
        var paths = new HashMap<StructLike, List<String>>();
        positions.keySet().forEach(path ->
                paths.computeIfAbsent(tasks.get(path).partition(), it -> new ArrayList<>()).add(path));
        for (var group : paths.entrySet()) {
            var writers = new GenericFileWriterFactory.Builder(table).build();
            var writer = writers.newPositionDeleteWriter(files(table).newOutputFile(), table.spec(), group.getKey());
            for (var path : group.getValue()) {
                positions.get(path).forEach(row -> writer.write(PositionDelete.<Record>create().set(path, row)));
            }
            writer.close();
            delta.addDeletes(writer.toDeleteFile());
        }
    }

    /** The rows have the columns that they delete by, which must include those of the partitions. */
    static void deleteByEquality(Table table, JsonNode rows, RowDelta delta) throws IOException {
        if (rows.isEmpty()) {
            return;
        }
        var schema = table.schema().select(rows.get(0).properties().stream().map(Map.Entry::getKey).toList());
        var leaves = schema.idToName().keySet().stream().filter(id -> schema.findType(id).isPrimitiveType());
        var writers = new GenericFileWriterFactory.Builder(table)
                .equalityFieldIds(leaves.mapToInt(Integer::intValue).toArray())
                .equalityDeleteRowSchema(schema)
                .build();
        for (var group : byPartition(table, schema, records(schema, rows)).entrySet()) {
            var writer = writers.newEqualityDeleteWriter(files(table).newOutputFile(), table.spec(), group.getKey());
            writer.write(group.getValue());
            writer.close();
            delta.addDeletes(writer.toDeleteFile());
        }
    }
}
