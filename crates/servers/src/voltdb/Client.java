// VoltDB's own client, for the tests: a call a line in, the rows of its answer a line out, both as JSON.

import java.io.*;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import org.json_voltpatches.*;
import org.voltdb.VoltTable;
import org.voltdb.client.*;
import org.voltdb.types.TimestampType;

public class Client {
    public static void main(String[] arguments) throws Exception {
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        System.setOut(System.err);
        for (String line; (line = in.readLine()) != null; ) {
            try {
                out.println(rows(call(new JSONObject(line))));
            } catch (Exception error) {
                out.println(JSONObject.quote(error.toString()));
            }
        }
        System.exit(0);
    }

    static VoltTable[] call(JSONObject request) throws Exception {
        var given = request.getJSONArray("parameters");
        var parameters = new Object[given.length()];
        for (int index = 0; index < parameters.length; index++) parameters[index] = given.get(index);
        var client = ClientFactory.createClient(new ClientConfig(request.getString("user"), request.getString("password")));
        try {
            client.createConnection(request.getString("server"));
            return client.callProcedure(request.getString("procedure"), parameters).getResults();
        } finally {
            client.close();
        }
    }

    static JSONArray rows(VoltTable[] tables) throws Exception {
        var rows = new JSONArray();
        while (tables.length > 0 && tables[0].advanceRow()) {
            var row = new JSONArray();
            for (int column = 0; column < tables[0].getColumnCount(); column++) {
                Object value = tables[0].get(column, tables[0].getColumnType(column));
                row.put(tables[0].wasNull() ? JSONObject.NULL : plain(value));
            }
            rows.put(row);
        }
        return rows;
    }

    static Object plain(Object value) {
        if (value instanceof TimestampType time) return time.getTime();
        if (value instanceof byte[] bytes) return HexFormat.of().formatHex(bytes);
        if (value instanceof BigDecimal decimal) return decimal.toPlainString();
        return value instanceof Number && !(value instanceof Double) ? value : value.toString();
    }
}
