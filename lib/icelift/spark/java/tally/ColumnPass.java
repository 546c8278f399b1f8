package icelift.tally;

import java.math.BigInteger;
import org.apache.spark.sql.catalyst.expressions.SpecializedGetters;
import org.apache.spark.sql.catalyst.expressions.XXH64;
import org.apache.spark.unsafe.types.UTF8String;

/** Takes in one column of one file. Its cells lie `step` apart: 1 in a vector, and 0 in a row. */
final class ColumnPass {
  final Column column;
  private final RowHashes hashes;
  private final int marker;
  private Figures seen = new Figures();
  private long low;
  private long high;
  private byte[] lowKey;
  private byte[] highKey;
  private long lowRows;
  private long highRows;

  ColumnPass(Column column, RowHashes hashes, int marker) {
    this.column = column;
    this.hashes = hashes;
    this.marker = marker;
  }

  void take(SpecializedGetters cells, int first, int step, int rows, boolean mayBeNull) {
    if (column.kind >= Column.STRING) {
      takeBytes(cells, first, step, rows, mayBeNull);
    } else if (column.isFloating()) {
      takeFloats(cells, first, step, rows, mayBeNull);
    } else {
      takeIntegers(cells, first, step, rows, mayBeNull);
    }
  }

  /** And starts afresh, for the next file. */
  Figures finish() {
    Figures found = seen;
    if (lowRows > 0) {
      boolean hasKeys = column.kind >= Column.STRING;
      found.low = new Extreme(hasKeys ? lowKey : Keys.ofLong(low), lowRows, 1);
      found.high = new Extreme(hasKeys ? highKey : Keys.ofLong(high), highRows, 1);
    }
    seen = new Figures();
    lowRows = highRows = 0;
    return found;
  }

  private void takeIntegers(SpecializedGetters cells, int at, int step, int rows, boolean mayBeNull) {
    long[] sums = hashes.values;
    int kind = column.kind;
    for (int row = 0; row < rows; row++, at += step) {
      if (mayBeNull && cells.isNullAt(at)) {
        takeNull(row);
        continue;
      }
      long value;
      if (kind == Column.LONG) {
        value = cells.getLong(at);
      } else if (kind == Column.INT) {
        value = cells.getInt(at);
      } else if (kind == Column.DECIMAL) {
        value = cells.getDecimal(at, column.precision, column.scale).toUnscaledLong();
      } else {
        value = cells.getBoolean(at) ? 1 : 0;
      }
      if (column.isHashed) {
        sums[row] = kind <= Column.INT ? XXH64.hashInt((int) value, sums[row]) : XXH64.hashLong(value, sums[row]);
      } else if (column.isTheHash) {
        sums[row] = value;
      }
      if (column.isWatched) {
        seen.upperHalves += value >> 32;
        seen.lowerHalves += value & 0xFFFFFFFFL;
        see(value);
      }
    }
  }

  private void takeFloats(SpecializedGetters cells, int at, int step, int rows, boolean mayBeNull) {
    long[] sums = hashes.values;
    for (int row = 0; row < rows; row++, at += step) {
      if (mayBeNull && cells.isNullAt(at)) {
        takeNull(row);
        continue;
      }
      double value = column.kind == Column.FLOAT ? (double) cells.getFloat(at) : cells.getDouble(at);
      if (column.isHashed) {
        if (value == 0 && 1 / value < 0) {
          hashes.mark(marker + 1, row);
        }
        if (column.kind == Column.FLOAT) {
          sums[row] = XXH64.hashInt(value == 0 ? 0 : Float.floatToIntBits((float) value), sums[row]);
        } else {
          sums[row] = XXH64.hashLong(value == 0 ? 0L : Double.doubleToLongBits(value), sums[row]);
        }
      }
      if (column.isWatched) {
        seen.floatSum += value;
        if (Double.isNaN(value)) {
          seen.nans++;
        } else {
          see(Keys.ordered(value));
        }
      }
    }
  }

  private void takeBytes(SpecializedGetters cells, int at, int step, int rows, boolean mayBeNull) {
    long[] sums = hashes.values;
    for (int row = 0; row < rows; row++, at += step) {
      if (mayBeNull && cells.isNullAt(at)) {
        takeNull(row);
      } else if (column.kind == Column.LARGE_DECIMAL) {
        takeLarge(cells.getDecimal(at, column.precision, column.scale).toJavaBigDecimal().unscaledValue(), row);
      } else {
        UTF8String value =
            column.kind == Column.STRING ? cells.getUTF8String(at) : UTF8String.fromBytes(cells.getBinary(at));
        if (column.isHashed) {
          sums[row] = hash(value, sums[row]);
        }
        if (column.isWatched) {
          see(value);
        }
      }
    }
  }

  private void takeLarge(BigInteger digits, int row) {
    if (column.isHashed) {
      hashes.values[row] = hash(UTF8String.fromBytes(digits.toByteArray()), hashes.values[row]);
    }
    if (column.isWatched) {
      seen.addLarge(digits);
      see(UTF8String.fromBytes(Keys.ofLarge(digits)));
    }
  }

  private void takeNull(int row) {
    seen.nulls++;
    if (column.isHashed) {
      hashes.mark(marker, row);
    }
  }

  private static long hash(UTF8String value, long seed) {
    return XXH64.hashUnsafeBytes(value.getBaseObject(), value.getBaseOffset(), value.numBytes(), seed);
  }

  private void see(long value) {
    if (value < low || lowRows == 0) {
      low = value;
      lowRows = 0;
    }
    if (value > high || highRows == 0) {
      high = value;
      highRows = 0;
    }
    lowRows += value == low ? 1 : 0;
    highRows += value == high ? 1 : 0;
  }

  /** A reader uses its buffers again, so a new extreme is copied. */
  private void see(UTF8String value) {
    int toLow = lowRows == 0 ? -1 : Keys.compare(value, lowKey);
    int toHigh = highRows == 0 ? 1 : Keys.compare(value, highKey);
    if (toLow < 0) {
      lowKey = (byte[]) value.getBytes().clone();
      lowRows = 0;
    }
    if (toHigh > 0) {
      highKey = (byte[]) value.getBytes().clone();
      highRows = 0;
    }
    lowRows += toLow <= 0 ? 1 : 0;
    highRows += toHigh >= 0 ? 1 : 0;
  }
}
