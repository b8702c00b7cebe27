// Package guard reads rows through a Redis cache, and has weir keep the
// database safe from ids that do not exist, stampedes and avalanches.
//
// A read looks in the cache. After a miss it asks weir, which answers that the
// row does not exist, that this caller should load it, that another is doing
// so, or that the database has enough to do. A batch takes as many round trips
// as a single id.
//
// The application must keep to three rules:
//
//   - The [Loader] leaves an id out only if the primary database lacks it.
//     A lagging replica would hide a new row.
//   - Every insert goes through [Guard.Create], and every other change through
//     [Guard.Update] or [Guard.Delete].
//   - An id is spelled as the filter's source spells it. Integers are decimal,
//     and strings are compared byte for byte.
package guard
