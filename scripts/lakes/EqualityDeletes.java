// Commits equality deletes, as Flink would, to a table with no catalog. Spark's SQL cannot write them.
//   java EqualityDeletes.java FOLDER id,region 7,eu 9,us
// The columns must include those that the table is partitioned by.

import java.util.Arrays;
import java.util.UUID;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.parquet.GenericParquetWriter;
import org.apache.iceberg.hadoop.HadoopTables;
import org.apache.iceberg.parquet.Parquet;
import org.apache.iceberg.types.Conversions;

public class EqualityDeletes {
    public static void main(String[] args) throws Exception {
        var table = new HadoopTables().load(args[0]);
        var names = args[1].split(",");
        var schema = table.schema().select(names);
        var delta = table.newRowDelta();
        for (var line : Arrays.copyOfRange(args, 2, args.length)) {
            var row = GenericRecord.create(schema);
            var values = line.split(",");
            for (int i = 0; i < names.length; i++) {
                var type = schema.findType(names[i]);
                row.setField(names[i], values[i].equals("null") ? null : Conversions.fromPartitionString(type, values[i]));
            }
            var partition = new PartitionKey(table.spec(), schema);
            partition.partition(row);
            var path = table.locationProvider().newDataLocation(UUID.randomUUID() + "-equality.parquet");
            var writer = Parquet.writeDeletes(table.io().newOutputFile(path))
                    .forTable(table)
                    .rowSchema(schema)
                    .withPartition(partition)
                    .createWriterFunc(GenericParquetWriter::create)
                    .equalityFieldIds(schema.columns().stream().map(field -> field.fieldId()).toList())
                    .buildEqualityWriter();
            writer.write(row);
            writer.close();
            delta.addDeletes(writer.toDeleteFile());
        }
        delta.commit();
    }
}
