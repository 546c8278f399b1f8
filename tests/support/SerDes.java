import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.util.*;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.serde2.Deserializer;
import org.apache.hadoop.hive.serde2.objectinspector.*;
import org.apache.hadoop.io.*;
import org.apache.hadoop.io.compress.*;
import org.apache.hadoop.mapred.*;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.csv.*;
import org.apache.spark.sql.catalyst.expressions.json.JsonToStructsEvaluator;
import org.apache.spark.sql.catalyst.util.BadRecordException;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DateType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * Reads files with Hadoop's line reader and Hive's SerDes, or with Spark's CSV and JSON parsers.
 * Jobs come as JSON in the first argument's file, and their rows go to the second's.
 * Janino compiles this file, so no generics or lambdas.
 */
public class SerDes {
    static JobConf conf = new JobConf();

    public static void main(String[] arguments) throws Exception {
        ObjectMapper json = new ObjectMapper();
        List results = new ArrayList();
        for (Object job : (List) json.readValue(new File(arguments[0]), List.class)) {
            results.add(run((Map) job));
        }
        json.writeValue(new File(arguments[1]), results);
    }

    static List run(Map job) throws Exception {
        String path = (String) job.get("path");
        if (job.containsKey("plain")) {
            compress((String) job.get("plain"), path);
            return null;
        }
        Map settings = (Map) job.get("settings");
        List lines = lines(path, (String) settings.get("textinputformat.record.delimiter"));
        return job.containsKey("serde") ? hive((String) job.get("serde"), settings, lines) : spark(job, lines);
    }

    /** Small writes make blocks of one piece, and a large one makes a block of many. */
    static void compress(String plain, String path) throws Exception {
        byte[] bytes = java.nio.file.Files.readAllBytes(new File(plain).toPath());
        CompressionCodec codec = new CompressionCodecFactory(conf).getCodec(new Path(path));
        OutputStream out = codec.createOutputStream(new FileOutputStream(path));
        int at = 0;
        for (; at < bytes.length / 2; at += 1000) out.write(bytes, at, 1000);
        out.write(bytes, at, bytes.length - at);
        out.close();
    }

    static List lines(String path, String delimiter) throws Exception {
        FileSplit split = new FileSplit(new Path(path), 0L, new File(path).length(), new String[0]);
        LineRecordReader reader = new LineRecordReader(conf, split, delimiter == null ? null : delimiter.getBytes());
        List lines = new ArrayList();
        for (Text line = new Text(); reader.next(new LongWritable(), line); line = new Text()) lines.add(line);
        reader.close();
        return lines;
    }

    static List hive(String name, Map settings, List lines) throws Exception {
        Properties properties = new Properties();
        properties.putAll(settings);
        conf.setBoolean("hive.lazysimple.extended_boolean_literal",
            properties.containsKey("hive.lazysimple.extended_boolean_literal"));
        Deserializer serde = (Deserializer) Class.forName(name).newInstance();
        serde.initialize(conf, properties);
        List rows = new ArrayList();
        for (Object line : lines) rows.add(plain(serde.deserialize((Text) line), serde.getObjectInspector()));
        return rows;
    }

    /** A line on which Spark's parser fails gives null. */
    static List spark(Map job, List lines) throws Exception {
        Map settings = (Map) job.get("settings");
        scala.collection.immutable.Map options = scala.collection.immutable.Map$.MODULE$.empty();
        for (Object key : settings.keySet()) {
            options = (scala.collection.immutable.Map) options.updated(key, settings.get(key));
        }
        StructType schema = new StructType();
        for (Object name : (List) job.get("types")) schema = schema.add("c" + schema.length(), typeNamed(name));
        boolean isJson = job.get("format").equals("spark-json");
        JsonToStructsEvaluator json =
            isJson ? new JsonToStructsEvaluator(options, schema, "_corrupt", scala.Option.apply("UTC"), false) : null;
        UnivocityParser csv = isJson ? null : new UnivocityParser(schema, new CSVOptions(options, false, "UTC"));
        List rows = new ArrayList();
        for (Object line : lines) {
            try {
                String text = line.toString();
                Object row = isJson ? json.evaluate(UTF8String.fromString(text)) : parse(csv, text);
                rows.add(texts((InternalRow) row, schema));
            } catch (RuntimeException failure) {
                rows.add(null);
            }
        }
        return rows;
    }

    /** Spark's own parser of types takes seconds to load. */
    static DataType typeNamed(Object name) {
        DataType[] types = {
            DataTypes.StringType, DataTypes.LongType, DataTypes.DoubleType, DataTypes.createDecimalType(25, 4),
            DataTypes.BooleanType, DataTypes.DateType, DataTypes.TimestampType
        };
        for (DataType type : types) if (type.simpleString().equals(name)) return type;
        throw new IllegalArgumentException("no type " + name);
    }

    static Object parse(UnivocityParser csv, String line) {
        try {
            return ((scala.Option) csv.parse().apply(line)).get();
        } catch (Exception failure) {
            if (!(failure instanceof BadRecordException)) throw new RuntimeException(failure);
            return ((InternalRow[]) ((BadRecordException) failure).partialResults().apply())[0];
        }
    }

    static List texts(InternalRow row, StructType schema) {
        List texts = new ArrayList();
        for (int index = 0; index < schema.length(); index++) {
            DataType type = schema.fields()[index].dataType();
            Object value = row.isNullAt(index) ? null : row.get(index, type);
            if (value != null && type instanceof DateType) {
                value = java.time.LocalDate.ofEpochDay((long) row.getInt(index));
            } else if (value != null && type.typeName().startsWith("timestamp")) {
                value = java.time.Instant.EPOCH.plus(row.getLong(index), java.time.temporal.ChronoUnit.MICROS);
            }
            texts.add(value == null ? null : value.toString());
        }
        return texts;
    }

    static Object plain(Object value, ObjectInspector inspector) {
        if (value == null) return null;
        List parts = new ArrayList();
        if (inspector instanceof StructObjectInspector) {
            StructObjectInspector struct = (StructObjectInspector) inspector;
            for (Object each : struct.getAllStructFieldRefs()) {
                StructField field = (StructField) each;
                parts.add(plain(struct.getStructFieldData(value, field), field.getFieldObjectInspector()));
            }
        } else if (inspector instanceof ListObjectInspector) {
            ListObjectInspector list = (ListObjectInspector) inspector;
            for (Object item : list.getList(value)) parts.add(plain(item, list.getListElementObjectInspector()));
        } else if (inspector instanceof MapObjectInspector) {
            MapObjectInspector map = (MapObjectInspector) inspector;
            for (Object each : map.getMap(value).entrySet()) {
                Map.Entry entry = (Map.Entry) each;
                parts.add(plain(entry.getKey(), map.getMapKeyObjectInspector()));
                parts.add(plain(entry.getValue(), map.getMapValueObjectInspector()));
            }
        } else {
            Object scalar = ((PrimitiveObjectInspector) inspector).getPrimitiveJavaObject(value);
            return scalar == null || scalar instanceof byte[] ? scalar : (Object) scalar.toString();
        }
        return parts;
    }
}
