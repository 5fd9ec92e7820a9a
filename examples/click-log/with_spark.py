"""The preprocessing in PySpark, in local mode on all of this machine's cores."""

import itertools

import records
from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as f

SCHEMAS = {
    "clicks": "display_id long, ad_id long, clicked long",
    "displays": "display_id long, timestamp long, platform long, place string",
    "ads": "ad_id long, advertiser_id long",
}
SETTINGS = {
    "spark.master": "local[*]",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.sql.shuffle.partitions": records.FILES,
}


def write_files(rows):
    for number, part in itertools.groupby(rows, key=lambda row: row.file):
        records.write(number, (row.asDict() for row in part))


spark = SparkSession.builder.config(map=SETTINGS).getOrCreate()
spark.sparkContext.addPyFile(records.__file__)
clicks, displays, ads = (spark.read.csv(f"data/{name}.csv", schema, header=True) for name, schema in SCHEMAS.items())

popularity = clicks.groupBy("ad_id").agg(
    f.count("*").alias("ad_views"),
    ((f.sum("clicked") + records.PRIOR_CLICKS) / (f.count("*") + records.PRIOR_VIEWS)).alias("ad_click_rate"),
)
shown = (
    clicks.join(popularity, "ad_id")
    .join(ads, "ad_id")
    .groupBy("display_id")
    .agg(f.sort_array(f.collect_list(f.struct(*records.OF_AD))).alias("ads"))
    .select("display_id", *(f.col("ads")[name].alias(name) for name in records.OF_AD))
)
displays = displays.withColumn("country", f.substring(f.coalesce("place", f.lit("")), 1, 2))
countries = displays.select("country").distinct().withColumn("country_id", f.rank().over(Window.orderBy("country")))
table = (
    displays.join(countries, "country")
    .withColumns({"day": f.floor(f.col("timestamp") / 86400), "file": f.col("display_id") % records.FILES})
    .join(shown, "display_id")
)

table.repartition(records.FILES, "file").sortWithinPartitions("file").foreachPartition(write_files)
spark.stop()
