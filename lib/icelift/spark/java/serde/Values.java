package icelift.serde;

import java.time.LocalDate;
import java.time.ZoneOffset;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.TimeZone;
import org.apache.hadoop.hive.serde2.objectinspector.ListObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.MapObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.ObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.PrimitiveObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.StructField;
import org.apache.hadoop.hive.serde2.objectinspector.StructObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.UnionObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.primitive.StringObjectInspector;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.util.ArrayBasedMapData;
import org.apache.spark.sql.catalyst.util.GenericArrayData;
import org.apache.spark.unsafe.types.UTF8String;

/** A SerDe's values as Spark's, with every scalar but a binary as text, which icelift's exact casts then read. */
final class Values {
  /** Starts the complaints about a file that is not damaged. */
  private static final String SOUND = "as Spark is set up: ";
  private static final long FIRST_GREGORIAN_MILLIS = -12219292800000L;
  private static final long DAY_MILLIS = 86400000L;

  private final Set unparsed;
  private final String calendar;
  private final boolean isInUtc = TimeZone.getDefault().hasSameRules(TimeZone.getTimeZone("UTC"));

  Values(Properties table) {
    unparsed = new HashSet(Arrays.asList((Object[]) table.getProperty("icelift.unparsed", "").split(",")));
    calendar = table.getProperty("icelift.calendar", "");
  }

  /** Under a value that was asked for as text, an empty field is a null. */
  Object ofColumn(String name, Object value, ObjectInspector type) {
    Object found = of(value, type);
    return unparsed.contains(name) && found != null && ((UTF8String) found).numBytes() == 0 ? null : found;
  }

  private Object of(Object value, ObjectInspector type) {
    if (value == null) {
      return null;
    }
    if (type instanceof PrimitiveObjectInspector) {
      return scalar(value, (PrimitiveObjectInspector) type);
    }
    if (type instanceof ListObjectInspector) {
      List items = ((ListObjectInspector) type).getList(value);
      return items == null ? null : array(items.toArray(), ((ListObjectInspector) type).getListElementObjectInspector());
    }
    if (type instanceof MapObjectInspector) {
      MapObjectInspector map = (MapObjectInspector) type;
      Map entries = map.getMap(value);
      return entries == null
          ? null
          : new ArrayBasedMapData(
              array(entries.keySet().toArray(), map.getMapKeyObjectInspector()),
              array(entries.values().toArray(), map.getMapValueObjectInspector()));
    }
    return type instanceof UnionObjectInspector
        ? union(value, (UnionObjectInspector) type)
        : struct(value, (StructObjectInspector) type);
  }

  private GenericArrayData array(Object[] items, ObjectInspector type) {
    Object[] converted = new Object[items.length];
    for (int index = 0; index < items.length; index++) {
      converted[index] = of(items[index], type);
    }
    return new GenericArrayData(converted);
  }

  private Object struct(Object value, StructObjectInspector type) {
    List fields = type.getAllStructFieldRefs();
    Object[] row = new Object[fields.size()];
    for (int index = 0; index < row.length; index++) {
      StructField field = (StructField) fields.get(index);
      row[index] = of(type.getStructFieldData(value, field), field.getFieldObjectInspector());
    }
    return new GenericInternalRow(row);
  }

  private Object union(Object value, UnionObjectInspector type) {
    Object[] row = new Object[type.getObjectInspectors().size()];
    int tag = type.getTag(value);
    row[tag] = of(type.getField(value), (ObjectInspector) type.getObjectInspectors().get(tag));
    return new GenericInternalRow(row);
  }

  private Object scalar(Object value, PrimitiveObjectInspector type) {
    if (type instanceof StringObjectInspector) {
      return UTF8String.fromBytes(((StringObjectInspector) type).getPrimitiveWritableObject(value).copyBytes());
    }
    Object plain = type.getPrimitiveJavaObject(value);
    if (plain instanceof java.util.Date) {
      plain = moment((java.util.Date) plain);
    }
    return plain == null || plain instanceof byte[] ? plain : UTF8String.fromString(plain.toString());
  }

  /** Hive 2's classes go by the JVM's zone, and by the Julian calendar for old values. */
  private Object moment(java.util.Date value) {
    if (!isInUtc) {
      throw new IllegalStateException(SOUND + "Hive's dates and times need a JVM in UTC. Give Spark -Duser.timezone=UTC");
    }
    if (value.getTime() >= FIRST_GREGORIAN_MILLIS || calendar.equals("julian")) {
      return value;
    }
    if (calendar.isEmpty()) {
      throw new IllegalStateException(SOUND + "it has dates before 1582-10-15. Pass --calendar julian or gregorian");
    }
    return value instanceof java.sql.Date
        ? (Object) LocalDate.ofEpochDay(Math.floorDiv(value.getTime(), DAY_MILLIS))
        : (Object) ((java.sql.Timestamp) value).toInstant().atOffset(ZoneOffset.UTC).toLocalDateTime();
  }
}
