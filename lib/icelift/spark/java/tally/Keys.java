package icelift.tally;

import java.math.BigInteger;
import java.nio.ByteBuffer;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.unsafe.types.UTF8String;

/** Values as bytes that sort as the values do. Text is its own key. `spark/tallies.py` reads them. */
final class Keys {
  private static final BigInteger LARGE_ZERO = BigInteger.valueOf(3).shiftLeft(127);

  static byte[] ofLong(long value) {
    return ByteBuffer.allocate(8).putLong(value ^ Long.MIN_VALUE).array();
  }

  /** Of any decimal's digits. */
  static byte[] ofLarge(BigInteger value) {
    return value.add(LARGE_ZERO).toByteArray();
  }

  static long ordered(double value) {
    long bits = Double.doubleToLongBits(value);
    return bits < 0 ? bits ^ Long.MAX_VALUE : bits;
  }

  static int compare(byte[] first, byte[] second) {
    return compare(UTF8String.fromBytes(first), second);
  }

  static int compare(UTF8String first, byte[] second) {
    Object base = first.getBaseObject();
    long start = first.getBaseOffset();
    int shared = Math.min(first.numBytes(), second.length);
    for (int index = 0; index < shared; index++) {
      int difference = (Platform.getByte(base, start + index) & 0xFF) - (second[index] & 0xFF);
      if (difference != 0) {
        return difference;
      }
    }
    return first.numBytes() - second.length;
  }

  /** The first seven bytes, and then the length up to eight. These numbers are in the order of their strings. */
  static long start(UTF8String value) {
    int length = value.numBytes();
    long start = Math.min(length, 8);
    for (int index = 0; index < length && index < 7; index++) {
      start |= (Platform.getByte(value.getBaseObject(), value.getBaseOffset() + index) & 0xFFL) << (56 - 8 * index);
    }
    return start ^ Long.MIN_VALUE;
  }

  /** Whether just one string has this start. */
  static boolean isWhole(long start) {
    return (start & 8) == 0;
  }
}
