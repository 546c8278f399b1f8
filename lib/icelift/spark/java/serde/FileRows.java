package icelift.serde;

import java.io.IOException;
import java.net.URLDecoder;
import java.nio.charset.CharacterCodingException;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Iterator;
import java.util.Locale;
import java.util.Properties;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.ql.io.RCFileInputFormat;
import org.apache.hadoop.hive.serde2.Deserializer;
import org.apache.hadoop.hive.serde2.objectinspector.StructField;
import org.apache.hadoop.hive.serde2.objectinspector.StructObjectInspector;
import org.apache.hadoop.hive.serde2.typeinfo.TypeInfoUtils;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.Writable;
import org.apache.hadoop.io.WritableUtils;
import org.apache.hadoop.mapred.FileInputFormat;
import org.apache.hadoop.mapred.InputFormat;
import org.apache.hadoop.mapred.InputSplit;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.RecordReader;
import org.apache.hadoop.mapred.Reporter;
import org.apache.hadoop.mapred.SequenceFileInputFormat;
import org.apache.hadoop.util.ReflectionUtils;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.unsafe.types.UTF8String;
import org.apache.spark.util.TaskCompletionListener;

/** One file's rows, without its header and footer lines. Any failure names the file. */
final class FileRows implements Iterator, TaskCompletionListener {
  private static final int SYNC_MARKER_BYTES = 20;

  private final SerDeRows given;
  private final UTF8String uri;
  private final String path;
  private final Properties table = new Properties();
  private final ArrayDeque ahead = new ArrayDeque();
  private JobConf job;
  private InputFormat format;
  private InputSplit[] splits;
  private Deserializer serde;
  private StructObjectInspector inspector;
  private StructField[] fields;
  private Values values;
  private RecordReader reader;
  private Object key;
  private Writable record;
  private int nextSplit;
  private long lastEnd = -1;
  private int header;
  private int footer;
  private boolean isDone;

  FileRows(SerDeRows given, String uri) throws IOException {
    this.given = given;
    this.uri = UTF8String.fromString(uri);
    this.path = URLDecoder.decode(uri, "UTF-8");
    TaskContext.get().addTaskCompletionListener((TaskCompletionListener) this);
  }

  public boolean hasNext() {
    try {
      if (isDone) {
        return false;
      }
      if (splits == null) {
        open();
      }
      while (ahead.size() <= footer && advance()) {
        if (header > 0) {
          header--;
        } else {
          ahead.add(footer == 0 ? record : WritableUtils.clone(record, job));
        }
      }
      if (ahead.size() <= footer) {
        release();
      }
      return !isDone;
    } catch (Exception error) {
      throw named(error);
    } catch (LinkageError error) {
      throw named(error);
    }
  }

  public Object next() {
    hasNext();
    Writable stored = (Writable) ahead.remove();
    Object[] row = new Object[fields.length + 2];
    try {
      if (stored instanceof Text && serde.getClass().getName().endsWith("RegexSerDe")) {
        requireUtf8((Text) stored);
      }
      Object parsed = serde.deserialize(stored);
      for (int index = 0; parsed != null && index < fields.length; index++) {
        Object value = inspector.getStructFieldData(parsed, fields[index]);
        row[index] = values.ofColumn(given.wanted[index], value, fields[index].getFieldObjectInspector());
      }
      row[fields.length] = uri;
      row[fields.length + 1] = Boolean.valueOf(parsed == null);
    } catch (Exception error) {
      throw named(error);
    } catch (LinkageError error) {
      throw named(error);
    }
    return new GenericInternalRow(row);
  }

  public void onTaskCompletion(TaskContext context) {
    try {
      close();
    } catch (IOException error) {
      // All that was wanted of it has been read.
    }
  }

  /** The SerDe would put U+FFFD in the place of any other bytes. */
  private static void requireUtf8(Text line) throws IOException {
    try {
      Text.decode(line.getBytes(), 0, line.getLength(), false);
    } catch (CharacterCodingException error) {
      throw new IOException("it has a line that is not UTF-8");
    }
  }

  private void open() throws Exception {
    table.putAll(given.settings);
    job = new JobConf(given.hadoop.value());
    job.setClassLoader(Thread.currentThread().getContextClassLoader());
    for (Object name : table.stringPropertyNames()) {
      // A table's properties must not say where its files are fetched from, or with what.
      if (job.getRaw((String) name) == null && !((String) name).startsWith("fs.")) {
        job.set((String) name, table.getProperty((String) name));
      }
    }
    job.setLong("mapreduce.input.fileinputformat.split.minsize", Long.MAX_VALUE);
    job.setBoolean("hive.exec.rcfile.use.sync.cache", false);
    FileInputFormat.setInputPaths(job, new Path[] {new Path(path.replaceAll("[\\\\{}\\[\\]*?]", "\\\\$0"))});
    header = Integer.parseInt(table.getProperty("skip.header.line.count", "0"));
    footer = Integer.parseInt(table.getProperty("skip.footer.line.count", "0"));
    format = (InputFormat) instance("file.inputformat", InputFormat.class);
    serde = (Deserializer) instance("serialization.lib", Deserializer.class);
    serde.initialize(job, table);
    inspector = (StructObjectInspector) serde.getObjectInspector();
    fields = new StructField[given.wanted.length];
    for (int index = 0; index < fields.length; index++) {
      fields[index] = inspector.getStructFieldRef(given.wanted[index]);
      requireDeclaredFields(given.wanted[index], fields[index].getFieldObjectInspector().getTypeName());
    }
    values = new Values(table);
    splits = format.getSplits(job, 1);
  }

  /** Some SerDes take their schema from a class, and the fields of a struct go by position. */
  private void requireDeclaredFields(String column, String found) {
    int place = Arrays.asList((Object[]) table.getProperty("columns").split(",")).indexOf(column);
    String declared = TypeInfoUtils.getTypeInfosFromTypeString(table.getProperty("columns.types")).get(place).toString();
    if (!shape(found).equals(shape(declared))) {
      throw new IllegalStateException("its SerDe gives " + found + " for " + column + ", and its table says " + declared);
    }
  }

  private static String shape(String type) {
    return type.toLowerCase(Locale.ROOT).replaceAll("\\([^)]*\\)", "").replaceAll("\\w+(?![\\w:<])", "");
  }

  /** Its task holds on to it, and may read thousands of files. */
  private void release() {
    isDone = true;
    ahead.clear();
    table.clear();
    job = null;
    format = null;
    serde = null;
    inspector = null;
    fields = null;
    key = null;
    record = null;
  }

  private Object instance(String setting, Class kind) throws ClassNotFoundException {
    Class named = Class.forName(table.getProperty(setting), false, job.getClassLoader());
    return ReflectionUtils.newInstance(named.asSubclass(kind), job);
  }

  private boolean advance() throws IOException {
    while (reader == null || !reader.next(key, record)) {
      if (reader != null) {
        requireEndReached();
      }
      close();
      if (nextSplit == splits.length) {
        return false;
      }
      reader = format.getRecordReader(splits[nextSplit++], job, Reporter.NULL);
      key = reader.createKey();
      record = (Writable) reader.createValue();
      noteEnd();
    }
    noteEnd();
    return true;
  }

  private void noteEnd() throws IOException {
    if (format instanceof SequenceFileInputFormat || format instanceof RCFileInputFormat) {
      lastEnd = reader.getPos();
    }
  }

  /** These readers take a block that was cut short for the end of the file. A writer may end on a sync marker. */
  private void requireEndReached() throws IOException {
    long left = lastEnd < 0 || splits.length > 1 ? 0 : splits[0].getLength() - lastEnd;
    if (left > 0 && left != SYNC_MARKER_BYTES) {
      throw new IOException("its last " + left + " bytes are no whole block, so it was cut short or is damaged");
    }
  }

  private void close() throws IOException {
    RecordReader open = reader;
    reader = null;
    if (open != null) {
      open.close();
    }
  }

  private RuntimeException named(Throwable error) {
    Throwable cause = error;
    while (cause.getCause() != null) {
      cause = cause.getCause();
    }
    return new IllegalStateException(path + ": " + cause);
  }
}
