"""The preprocessing in Polars."""

import polars as pl
import records

clicks, displays, ads = (pl.scan_csv(f"data/{name}.csv") for name in ("clicks", "displays", "ads"))

popularity = clicks.group_by("ad_id").agg(
    ad_views=pl.len(),
    ad_click_rate=(pl.sum("clicked") + records.PRIOR_CLICKS) / (pl.len() + records.PRIOR_VIEWS),
)
shown = (
    clicks.join(popularity, on="ad_id")
    .join(ads, on="ad_id")
    .group_by("display_id")
    .agg(pl.col(records.OF_AD).sort_by("ad_id"))
)
table = displays.with_columns(
    day=pl.col("timestamp") // 86400,
    country_id=pl.col("place").fill_null("").str.slice(0, 2).rank("dense"),
    file=pl.col("display_id") % records.FILES,
).join(shown, on="display_id")

for (number,), part in table.collect().group_by("file"):
    records.write(number, part.iter_rows(named=True))
