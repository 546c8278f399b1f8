package icelift.tally;

import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import org.apache.iceberg.types.Conversions;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.util.ArrayData;

/** What a manifest says of a file. It is held to the rules of `verification/bounds.py`. */
final class Entry {
  private static final int LOWER = 1, UPPER = 2, VALUES = 3, NULLS = 4, NANS = 5;

  private final InternalRow metrics;

  /** The file's path, and then those five maps by field id. */
  Entry(InternalRow metrics) {
    this.metrics = metrics;
  }

  /** Readers skip a file by its bounds, and where none or all of its values are null, or none is NaN. */
  boolean admits(Column column, Figures seen, long rows) {
    long nulls = count(NULLS, column);
    if ((nulls == 0 && seen.nulls > 0) || (count(NANS, column) == 0 && seen.nans > 0)) {
      return false;
    }
    if (nulls != Long.MIN_VALUE && nulls == count(VALUES, column) && seen.nulls < rows) {
      return false;
    }
    try {
      byte[] lower = bound(LOWER, column), upper = bound(UPPER, column);
      return seen.low == null
          || ((lower == null || Keys.compare(lower, seen.low.key) <= 0)
              && (upper == null || Keys.compare(seen.high.key, upper) <= 0));
    } catch (RuntimeException undecodable) {
      return false;
    }
  }

  private int position(int map, Column column) {
    ArrayData ids = metrics.isNullAt(map) ? null : metrics.getMap(map).keyArray();
    for (int index = 0; ids != null && index < ids.numElements(); index++) {
      if (ids.getInt(index) == column.fieldId) {
        return index;
      }
    }
    return -1;
  }

  private long count(int map, Column column) {
    int position = position(map, column);
    return position < 0 ? Long.MIN_VALUE : metrics.getMap(map).valueArray().getLong(position);
  }

  private byte[] bound(int map, Column column) {
    int position = position(map, column);
    if (position < 0) {
      return null;
    }
    byte[] stored = metrics.getMap(map).valueArray().getBinary(position);
    if (column.kind == Column.BINARY) {
      return stored;
    }
    Object value = Conversions.fromByteBuffer(typeOf(column), ByteBuffer.wrap(stored));
    if (column.kind == Column.STRING) {
      return value.toString().getBytes(StandardCharsets.UTF_8);
    }
    if (column.kind == Column.LARGE_DECIMAL) {
      return Keys.ofLarge(((BigDecimal) value).unscaledValue());
    }
    if (column.kind == Column.DECIMAL) {
      return Keys.ofLong(((BigDecimal) value).unscaledValue().longValueExact());
    }
    if (column.isFloating()) { // Spark takes the two zeros for one
      double number = ((Number) value).doubleValue();
      return Keys.ofLong(Keys.ordered(number == 0 ? Math.copySign(0d, map == LOWER ? -1d : 1d) : number));
    }
    if (column.kind == Column.BOOLEAN) {
      return Keys.ofLong(Boolean.TRUE.equals(value) ? 1L : 0L);
    }
    return Keys.ofLong(((Number) value).longValue());
  }

  private static Type typeOf(Column column) {
    switch (column.kind) {
      case Column.BOOLEAN:
        return Types.BooleanType.get();
      case Column.INT:
        return Types.IntegerType.get();
      case Column.LONG:
        return Types.LongType.get();
      case Column.FLOAT:
        return Types.FloatType.get();
      case Column.DOUBLE:
        return Types.DoubleType.get();
      case Column.STRING:
        return Types.StringType.get();
      default:
        return Types.DecimalType.of(column.precision, column.scale);
    }
  }
}
