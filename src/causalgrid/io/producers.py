"""What is particular to each producer's files, and where the producer says so."""

import re


class Ucdp:
    """The GED codebook and the names of the downloads: ucdp.uu.se/downloads."""

    ID, PLACE, DATE, STATUS = "id", "where_prec", "date_prec", "code_status"
    # How far from its coordinates an event may have been. UCDP states the 25; the larger ones are
    # our rough radii of a district, a province, a vague area, a country and the open sea.
    PLACE_KM = ((2, 25), (3, 50), (4, 150), (5, 150), (6, 500), (7, 500))
    # A final release is GEDEvent_v24_1 or ged241. Candidates are v24_0_4 for one month, and
    # v24_01_24_06 for several; they are revised until the next final release.
    FINAL = re.compile(r"(?i)ged(?:event)?[-_]?v?(\d\d)[._]?([1-9])(?![._]?\d)")
    MONTHLY = re.compile(r"(?i)v(\d\d)[._]0[._](\d\d?)(?!\d)")
    CUMULATIVE = re.compile(r"(?i)v\d\d[._]\d\d[._](\d\d)[._](\d\d)(?!\d)")


class Acled:
    """The codebook: acleddata.com/methodology/acled-codebook."""

    ID, PLACE, DATE = "event_id_cnty", "geo_precision", "time_precision"
    REVISED = "timestamp"  # when the event was last uploaded, in seconds
    PLACE_KM = ((2, 25), (3, 150))  # our rough radii of a small part of a region, and a region
    DATE_DAYS = ((2, 7), (3, 28))


class Firms:
    """earthdata.nasa.gov/data/tools/firms/active-fire-data-attributes-modis-viirs"""

    TYPE = "type"  # only in the archive's files, and not in those of near-real time
    NOT_FIRES = ((1, "a volcano"), (2, "a static source, such as a flare"), (3, "offshore"))
    PIXEL_KM = 1.0  # MODIS's; those of VIIRS are smaller


class Hansen:
    """Global Forest Change's downloads: glad.earthengine.app/view/global-forest-change."""

    RELEASE = re.compile(r"GFC([-_]?)(20\d\d)")
    OFFSET = 2000
    # GFC2013 to GFC2015 are named after the year in which they came out, and end a year earlier.
    # From GFC-2015-v1.3 on, the name holds the last year.
    LAST_NAMED_LATE = 2015


class Era5:
    """ECMWF's conversion table: confluence.ecmwf.int/pages/viewpage.action?pageId=197702790.

    ERA5 accumulates over the hour before a stamp, ERA5-Land from 00 UTC, and monthly means are per
    day. Their files do not say which they are.
    """

    ACCUMULATED = (
        *("tp", "cp", "lsp", "sf", "csf", "lsf", "smlt", "e", "es", "pev", "ro", "sro", "ssro"),
        *("ssr", "ssrd", "str", "strd", "tsr", "ttr", "tisr", "fdir", "sshf", "slhf"),
    )
    UNITS = ("m", "m of water equivalent", "J m**-2")
    ENDS_AT_STAMP = ("avg", "min", "max")  # step types of hourly rates and extremes


class Chirps:
    """data.chc.ucsb.edu/products/CHIRPS-2.0/README-CHIRPS.txt. Values are totals, in mm."""

    NAME = re.compile(r"(?i)chirp")
    NODATA = -9999.0  # with no tag
    # 1981.01.2 is a month's second dekad, or its second pentad. The last runs to the month's end.
    PART_DAYS = (("dekad", 10), ("pentad", 5))


class Modis:
    """The user guides at lpdaac.usgs.gov. Codes such as 254 for water lie outside `valid_range`."""

    UNBURNABLE = -2.0  # in burn dates, as with VIIRS and FireCCI; -1 was not observed


class WorldPop:
    """The descriptions of its data sets at hub.worldpop.org."""

    COUNTS = re.compile(r"(?i)(?:^|_)(?:ppp|pop)[_.]")  # people per pixel, which is a stock
    CONSTRAINED = re.compile(r"(?i)(?<!un)constrained|_CN_")  # no data is land with no settlement


class Dmsp:
    """NOAA's version 4 of the night lights, whose F182010 is the satellite F18 in 2010."""

    SATELLITE = re.compile(r"(?<![A-Za-z])F1\d(?=(?:19|20)\d\d(?!\d))")
