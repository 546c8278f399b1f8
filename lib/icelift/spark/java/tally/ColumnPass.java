package icelift.tally;

import java.math.BigInteger;
import java.util.Arrays;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.XXH64;
import org.apache.spark.sql.execution.vectorized.WritableColumnVector;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * Takes in one column of one file. Numbers are first copied to an array, a float as the bits of its double. The JIT
 * compiler makes far quicker loops of that than of one which does it all.
 */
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

  void take(ColumnVector vector, int rows) {
    Arrays.fill(hashes.nulls, 0, rows, false);
    // Iceberg's vectors are on trial, so they are asked what a query would ask them.
    if (!(vector instanceof WritableColumnVector) || vector.hasNull() || vector.isNullAt(0)) {
      findNulls(vector, rows);
    }
    if (column.kind == Column.STRING) {
      takeStrings(vector, rows);
    } else if (column.kind > Column.STRING) {
      takeRareBytes(vector, rows);
    } else {
      if (column.kind == Column.LONG) {
        loadLongs(vector, rows);
      } else if (column.kind == Column.INT) {
        loadInts(vector, rows);
      } else if (column.kind == Column.DECIMAL) {
        loadDecimals(vector, rows);
      } else {
        loadOthers(vector, rows);
      }
      takeNumbers(rows);
    }
  }

  /** The value that this row has in the column, for each of `rows` rows. */
  void take(InternalRow cells, int rows) {
    int at = column.ordinal;
    Arrays.fill(hashes.nulls, 0, rows, false);
    if (cells.isNullAt(at)) {
      for (int row = 0; row < rows; row++) {
        takeNull(row);
      }
    } else if (column.kind < Column.STRING) {
      Arrays.fill(hashes.numbers, 0, rows, numberIn(cells, at));
      takeNumbers(rows);
    } else {
      for (int row = 0; row < rows; row++) {
        if (column.kind == Column.LARGE_DECIMAL) {
          takeLarge(cells.getDecimal(at, column.precision, column.scale), row);
        } else {
          takeBytes(column.kind == Column.STRING ? cells.getUTF8String(at) : bytes(cells.getBinary(at)), row);
        }
      }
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

  private void findNulls(ColumnVector vector, int rows) {
    boolean[] nulls = hashes.nulls;
    boolean hasAny = false;
    for (int row = 0; row < rows; row++) {
      boolean isNull = vector.isNullAt(row);
      nulls[row] = isNull;
      hasAny |= isNull;
    }
    for (int row = 0; hasAny && row < rows; row++) {
      if (nulls[row]) {
        takeNull(row);
      }
    }
  }

  private void takeNull(int row) {
    hashes.nulls[row] = true;
    seen.nulls++;
    if (column.isHashed) {
      hashes.mark(marker, row);
    }
  }

  private void loadLongs(ColumnVector vector, int rows) {
    long[] numbers = hashes.numbers;
    boolean[] nulls = hashes.nulls;
    for (int row = 0; row < rows; row++) {
      numbers[row] = nulls[row] ? 0L : vector.getLong(row);
    }
  }

  private void loadInts(ColumnVector vector, int rows) {
    long[] numbers = hashes.numbers;
    boolean[] nulls = hashes.nulls;
    for (int row = 0; row < rows; row++) {
      numbers[row] = nulls[row] ? 0 : vector.getInt(row);
    }
  }

  private void loadDecimals(ColumnVector vector, int rows) {
    long[] numbers = hashes.numbers;
    boolean[] nulls = hashes.nulls;
    for (int row = 0; row < rows; row++) {
      numbers[row] = nulls[row] ? 0L : vector.getDecimal(row, column.precision, column.scale).toUnscaledLong();
    }
  }

  private void loadOthers(ColumnVector vector, int rows) {
    for (int row = 0; row < rows; row++) {
      if (hashes.nulls[row]) {
        continue;
      }
      if (column.kind == Column.BOOLEAN) {
        hashes.numbers[row] = vector.getBoolean(row) ? 1 : 0;
      } else {
        double value = column.kind == Column.FLOAT ? (double) vector.getFloat(row) : vector.getDouble(row);
        hashes.numbers[row] = Double.doubleToLongBits(value);
      }
    }
  }

  private long numberIn(InternalRow cells, int at) {
    switch (column.kind) {
      case Column.BOOLEAN:
        return cells.getBoolean(at) ? 1 : 0;
      case Column.INT:
        return cells.getInt(at);
      case Column.LONG:
        return cells.getLong(at);
      case Column.DECIMAL:
        return cells.getDecimal(at, column.precision, column.scale).toUnscaledLong();
      default:
        return Double.doubleToLongBits(column.kind == Column.FLOAT ? (double) cells.getFloat(at) : cells.getDouble(at));
    }
  }

  private void takeNumbers(int rows) {
    if (column.isFloating()) {
      takeFloats(rows);
      return;
    }
    if (column.isTheHash) {
      System.arraycopy(hashes.numbers, 0, hashes.values, 0, rows);
    } else if (column.isHashed) {
      hashIntegers(rows, column.kind <= Column.INT);
    }
    if (column.isWatched) {
      watchIntegers(rows);
    }
  }

  private void hashIntegers(int rows, boolean areInts) {
    long[] numbers = hashes.numbers, sums = hashes.values;
    boolean[] nulls = hashes.nulls;
    for (int row = 0; row < rows; row++) {
      if (!nulls[row]) {
        sums[row] = areInts ? XXH64.hashInt((int) numbers[row], sums[row]) : XXH64.hashLong(numbers[row], sums[row]);
      }
    }
  }

  private void watchIntegers(int rows) {
    long[] numbers = hashes.numbers;
    boolean[] nulls = hashes.nulls;
    long upper = 0, lower = 0, least = Long.MAX_VALUE, greatest = Long.MIN_VALUE;
    for (int row = 0; row < rows; row++) {
      if (!nulls[row]) {
        upper += numbers[row] >> 32;
        lower += numbers[row] & 0xFFFFFFFFL;
        least = Math.min(least, numbers[row]);
        greatest = Math.max(greatest, numbers[row]);
      }
    }
    seen.upperHalves += upper;
    seen.lowerHalves += lower;
    if (least <= greatest) {
      see(least, count(least, rows));
    }
    if (least < greatest) {
      see(greatest, count(greatest, rows));
    }
  }

  private void takeFloats(int rows) {
    long[] sums = hashes.values;
    for (int row = 0; row < rows; row++) {
      if (hashes.nulls[row]) {
        continue;
      }
      double value = Double.longBitsToDouble(hashes.numbers[row]);
      if (column.isHashed) {
        if (value == 0 && 1 / value < 0) {
          hashes.mark(marker + 1, row);
        }
        if (column.kind == Column.FLOAT) {
          sums[row] = XXH64.hashInt(value == 0 ? 0 : Float.floatToIntBits((float) value), sums[row]);
        } else {
          sums[row] = XXH64.hashLong(value == 0 ? 0L : hashes.numbers[row], sums[row]);
        }
      }
      if (column.isWatched) {
        seen.floatSum += value;
        if (Double.isNaN(value)) {
          seen.nans++;
        } else {
          see(Keys.ordered(value), 1);
        }
      }
    }
  }

  /** Only those that start as the batch's lowest or highest does are compared in full. */
  private void takeStrings(ColumnVector vector, int rows) {
    long[] starts = hashes.numbers;
    boolean[] nulls = hashes.nulls;
    long least = Long.MAX_VALUE, greatest = Long.MIN_VALUE;
    for (int row = 0; row < rows; row++) {
      if (!nulls[row]) {
        UTF8String value = vector.getUTF8String(row);
        if (column.isHashed) {
          hash(value, row);
        }
        if (column.isWatched) {
          starts[row] = Keys.start(value);
          least = Math.min(least, starts[row]);
          greatest = Math.max(greatest, starts[row]);
        }
      }
    }
    if (least <= greatest) {
      seeStarting(least, vector, rows);
    }
    if (least < greatest) {
      seeStarting(greatest, vector, rows);
    }
  }

  private void seeStarting(long start, ColumnVector vector, int rows) {
    long[] starts = hashes.numbers;
    boolean[] nulls = hashes.nulls;
    boolean isWhole = Keys.isWhole(start);
    for (int row = 0; row < rows; row++) {
      if (starts[row] == start && !nulls[row]) {
        see(vector.getUTF8String(row), isWhole ? count(start, rows) : 1);
        if (isWhole) {
          return;
        }
      }
    }
  }

  /** With no branch on the numbers, which a processor could not foresee. */
  private int count(long wanted, int rows) {
    long[] numbers = hashes.numbers;
    boolean[] nulls = hashes.nulls;
    long count = 0;
    for (int row = 0; row < rows; row++) {
      long difference = numbers[row] ^ wanted;
      count += nulls[row] ? 0L : ~(difference | -difference) >>> 63;
    }
    return (int) count;
  }

  private void takeRareBytes(ColumnVector vector, int rows) {
    for (int row = 0; row < rows; row++) {
      if (hashes.nulls[row]) {
        continue;
      }
      if (column.kind == Column.BINARY) {
        takeBytes(bytes(vector.getBinary(row)), row);
      } else {
        takeLarge(vector.getDecimal(row, column.precision, column.scale), row);
      }
    }
  }

  private void takeBytes(UTF8String value, int row) {
    if (column.isHashed) {
      hash(value, row);
    }
    if (column.isWatched) {
      see(value, 1);
    }
  }

  private void takeLarge(Decimal value, int row) {
    BigInteger digits = value.toJavaBigDecimal().unscaledValue();
    if (column.isHashed) {
      hash(bytes(digits.toByteArray()), row);
    }
    if (column.isWatched) {
      seen.addLarge(digits);
      see(bytes(Keys.ofLarge(digits)), 1);
    }
  }

  private static UTF8String bytes(byte[] content) {
    return UTF8String.fromBytes(content);
  }

  private void hash(UTF8String value, int row) {
    long[] sums = hashes.values;
    sums[row] = XXH64.hashUnsafeBytes(value.getBaseObject(), value.getBaseOffset(), value.numBytes(), sums[row]);
  }

  private void see(long value, int rows) {
    if (value < low || lowRows == 0) {
      low = value;
      lowRows = 0;
    }
    if (value > high || highRows == 0) {
      high = value;
      highRows = 0;
    }
    lowRows += value == low ? rows : 0;
    highRows += value == high ? rows : 0;
  }

  /** A reader uses its buffers again, so a new extreme is copied. */
  private void see(UTF8String value, int rows) {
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
    lowRows += toLow <= 0 ? rows : 0;
    highRows += toHigh >= 0 ? rows : 0;
  }
}
