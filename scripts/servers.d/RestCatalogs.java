// Iceberg's RESTCatalogServer listens on every interface, so this serves its servlet on loopback instead.
// It is in Iceberg's package because the adapter that hands out keys is private to that.
package org.apache.iceberg.rest;

import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogUtil;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;

public class RestCatalogs {
    /** Takes a folder, the S3 endpoint, and the port of each catalog. */
    public static void main(String[] args) throws Exception {
        var folder = args[0];
        var bucket = new HashMap<>(Map.of(
                "warehouse", "s3://tailrace/warehouse",
                "io-impl", "org.apache.iceberg.aws.s3.S3FileIO",
                "client.region", "us-east-1",
                "s3.endpoint", args[1],
                "s3.path-style-access", "true",
                "s3.access-key-id", "tailrace",
                "s3.secret-access-key", "only-for-local-tests"));
        serve(folder, "disk", args[2], Map.of("warehouse", "file://" + folder + "/warehouse"));
        serve(folder, "s3", args[3], bucket);
        bucket.putAll(Map.of("warehouse", "s3://tailrace/vending", "include-credentials", "true"));
        serve(folder, "vending", args[4], bucket);
    }

    static void serve(String folder, String name, String port, Map<String, String> given) throws Exception {
        var properties = new HashMap<>(given);
        properties.putAll(Map.of(
                "type", "jdbc",
                "uri", "jdbc:sqlite:" + folder + "/" + name + ".db",
                "jdbc.schema-version", "V1",
                // SQLite takes one writer at a time.
                "clients", "1"));
        var catalog = CatalogUtil.buildIcebergCatalog(name, properties, new Configuration());
        var adapter = new RESTServerCatalogAdapter(new RESTCatalogServer.CatalogContext(catalog, properties));
        var handler = new ServletContextHandler();
        handler.addServlet(new ServletHolder(new RESTCatalogServlet(adapter)), "/*");
        var server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(port)));
        server.setHandler(handler);
        server.start();
    }
}
