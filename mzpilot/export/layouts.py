"""Each vendor's list, as data. Unless noted, a layout is the one that Skyline writes.

A layout is a line a column: `header = content`. In the content, `{field}` is a property of `export.rows.Row`.
"""

from dataclasses import dataclass, replace

Columns = tuple[tuple[str, str], ...]
# Methods and documents that only their own software reads and writes.
CLOSED_SUFFIXES = (".meth", ".dam", ".msm", ".lcm", ".exp", ".m", ".sky", ".pqp")


def _columns(*texts: str) -> Columns:
    """Read `header = content` entries, parted by `;` or line ends. A header alone is an empty column."""
    entries = (entry.partition("=") for text in texts for entry in text.replace("\n", ";").split(";"))
    return tuple((header.strip(), content.strip()) for header, _, content in entries if header.strip())


@dataclass(frozen=True)
class ListFormat:
    scheduled: Columns
    unscheduled: Columns | None = None  # None: the same columns, spanning the run
    triggered: Columns | None = None
    name: str = "{sequence}"  # of a compound
    rows_a_name: int | None = None  # further rows get the name with .2, .3, ...
    max_names: int | None = None
    suffix: str = ".csv"
    separator: str = ","
    has_header: bool = True
    header_end: str = ""
    forbidden: str = ""  # characters that a protein's name cannot hold; each becomes _
    label_column: str | None = None  # is there only if the assay has heavy peptides
    min_energy: float = 0.0
    lead_in_min: float | None = None  # an early window is moved to start here, instead of being cut at 0
    window_decimals: int = 2
    parts_energy_steps: bool = True  # by a small shift of the product m/z
    advice: str = ""


_TSQ = ListFormat(
    _columns("""
        Compound = {name}; Retention Time (min) = {rt}; RT Window (min) = {window}; Polarity = Positive
        Precursor (m/z) = {truncated_precursor_mz}; Product (m/z) = {product_mz}
        Collision Energy (V) = {energy}
    """),
    name="{sequence}{heavy_mark}(+{charge})",
    rows_a_name=10,
)

_VANTAGE_IONS = "Q1 = {precursor_mz}; Q3 = {product_mz}; CE = {energy}"
_VANTAGE_TIMES = "Start time (min) = {start}; Stop time (min) = {stop}; Polarity = 1"
_VANTAGE_TRIGGER = "Trigger = {vantage_threshold}; Reaction category = {vantage_category}"
_VANTAGE_NAMES = "Peptide = {sequence}; Protein = {protein}; Ion = {fragment}; Rank = {rank}; Label = {label}"
_VANTAGE = ListFormat(
    _columns(_VANTAGE_IONS, _VANTAGE_TIMES, _VANTAGE_NAMES),
    _columns(_VANTAGE_IONS, _VANTAGE_NAMES),
    _columns(_VANTAGE_IONS, _VANTAGE_TIMES, _VANTAGE_TRIGGER, _VANTAGE_NAMES),
    has_header=False,
    forbidden=',"',
    label_column="Label",
)

_SCIEX_IONS = "Q1 = {precursor_mz}; Q3 = {product_mz}"
_SCIEX_VOLTAGES = "DP = {declustering}; CE = {energy}"
_SCIEX = ListFormat(
    _columns(_SCIEX_IONS, "RT = {sciex_rt}; ID = {name}", _SCIEX_VOLTAGES),
    _columns(_SCIEX_IONS, "Dwell = {dwell}; ID = {name}", _SCIEX_VOLTAGES),
    _columns(
        _SCIEX_IONS,
        "RT = {sciex_rt}; ID = {name}; Group = {sciex_group}; RT Window = {sciex_window}",
        "Primary = {sciex_category}; Threshold = 1000; Dwell Weight = 1.0",
        _SCIEX_VOLTAGES,
    ),
    name="{protein}.{sciex_sequence}.+{charge}{fragment}{product_charge_mark}.{label}",
    has_header=False,
    forbidden=',"./\\',
    min_energy=10.0,
)

_AGILENT_IONS = """
    Compound Group = {protein}; Compound Name = {name}; ISTD? = {is_heavy}
    Precursor Ion = {precursor_mz}; MS1 Res = Unit; Product Ion = {product_mz}; MS2 Res = Unit
"""
_AGILENT_SOURCE = (
    "Fragmentor = 130; Collision Energy = {energy}; Cell Accelerator Voltage = 4; Polarity = Positive"
)
_AGILENT_TIMES = "Threshold = 0; Ret Time (min) = {rt}; Delta Ret Time = {window}"
_AGILENT_LOGIC = """
    Trigger Entrance Delay (cycles) = 0; Trigger Delay (cycles) = 0; Trigger Window = 0
    IsLogicEnabled = FALSE; Trigger Logic Flag = AND; Trigger Ratio = 1; Trigger Ratio Window = 1
    Ignore MRM = FALSE
"""
_AGILENT_TRIGGER = "Primary = {is_primary}; Trigger = {is_trigger}"
_AGILENT = ListFormat(
    _columns(_AGILENT_IONS, "Primary = TRUE", _AGILENT_TIMES, _AGILENT_SOURCE, _AGILENT_LOGIC),
    _columns(_AGILENT_IONS, "Dwell = {dwell}", _AGILENT_SOURCE),
    _columns(_AGILENT_IONS, _AGILENT_TRIGGER, _AGILENT_TIMES, _AGILENT_SOURCE, _AGILENT_LOGIC),
    name="{sequence}.{label}",
    lead_in_min=0.1,
    window_decimals=1,
    parts_energy_steps=False,
)

_AGILENT12_NAMES = "Compound Group = {protein}; Compound Name = {name}; Compound formula; Ion species; CAS"
_AGILENT12_IONS = "Precursor m/z = {precursor_mz}; MS1 Res = Unit; Product m/z = {product_mz}; MS2 Res = Unit"
_AGILENT12_SOURCE = "Fragmentor (V) = 130; CAV (V) = 4; CE (V) = {energy}"
_AGILENT12_TIMED = (
    _AGILENT12_NAMES,
    "ISTD? = {is_heavy}; z; Monoisotopic mass",
    _AGILENT12_IONS,
    "RT (min) = {rt}; RT Window (min) = {window}",
)
_AGILENT12_END = (_AGILENT12_SOURCE, "Average dwell (ms) = 499.2; Polarity = Positive")
_AGILENT12 = replace(
    _AGILENT,
    scheduled=_columns(*_AGILENT12_TIMED, *_AGILENT12_END),
    unscheduled=_columns(
        _AGILENT12_NAMES,
        "z; Monoisotopic mass; ISTD? = {is_heavy}",
        _AGILENT12_IONS,
        "Dwell (ms) = {dwell}",
        _AGILENT12_SOURCE,
        "Polarity = Positive",
    ),
    triggered=_columns(
        *_AGILENT12_TIMED,
        _AGILENT_TRIGGER,
        "Trigger threshold = 0; Trigger entrance = 0; Trigger delay = 0; Trigger window = 0",
        *_AGILENT12_END,
    ),
    suffix=".txt",
    separator="\t",
    header_end="\t",
)

_WATERS = ListFormat(
    _columns("""
        protein.name = {protein}; peptide.seq = {name}; precursor.mz = {precursor_mz}; precursor.retT = {rt}
        product.m_z = {product_mz}; collision_energy = {whole_energy}; cone_voltage = 35
        peptide_unmod.seq = {residues}; ion_name = {fragment}; library_rank = {rank}; label_type = {label}
        precursor_charge = {charge}; rt_window = {window}; is_quant_ion = {is_quantifier}
        document.name = assay; adduct.info = {adduct}; compound.internal_standard = {is_standard}
        compound.note; compound.name = {waters_sequence}
    """),
    name="{waters_sequence}.{charge}",
    rows_a_name=32,
    max_names=512,
    forbidden=', "',
    label_column="label_type",
    advice="This table is the input of Waters' method generator (VerifyE or Quanpedia), not a method.",
)

_SHIMADZU = ListFormat(
    _columns("""
        Peptide = {name}; ID = {event}; Type = {shimadzu_type}; Precursor = {precursor_mz}
        Product = {product_mz}; RT = {rt}; RT Window = {window}; CE = {negated_energy}; Polarity = 0
    """),
    name="{sequence}_{label}",
    parts_energy_steps=False,
    advice="LabSolutions cannot import this table itself: it is the input of Shimadzu's method converter.",
)

_BRUKER = ListFormat(
    _columns(
        """
        Compound Name = {name}; Retention Time = {rt_if_timed}; Retention Time Window = {window_if_timed}
        CAS Number; Retention Index = {retention_index}; Scan Type = MRM; Polarity = Positive
        Scan Time (ms) = 100; Separation Method = LCMS; Source; Regulation; Classification; Comment
        Transitions Count = {protein_rows}; Q1 First Mass = {precursor_mz}; Q1 Last Mass; Q1 Resolution
        Q3 First Mass = {product_mz}; Q3 Last Mass; Q3 Resolution; Collision Energy = {energy}
        Dwell Time (ms); Is Quantifier = 1; Quantifier Ions = {product_mz}; Is Qualifier = 0; Qualifier Count
        """,
        *(f"Qual Mass {number}; Qual Ratio {number}" for number in range(1, 6)),
        "GUID (Dont fill this Column)",
    ),
    name="{sequence}{heavy_mark}{pluses}",
)

_Q_EXACTIVE = ListFormat(
    _columns("""
        Compound = {name}; Mass [m/z] = {precursor_mz}; Formula [M]; Species; CS [z] = {charge}
        Polarity = Positive; Start [min] = {start_if_timed}; End [min] = {stop_if_timed}; NCE = {energy}
    """),
    name="{sequence} ({label})",
)
_ORBITRAP_IONS = "Compound = {name}; Formula; Adduct; m/z = {precursor_mz}; z = {charge}"
_ORBITRAP_TIMES = "t start (min) = {start}; t stop (min) = {stop}"
_TRIBRID = replace(
    _Q_EXACTIVE,
    scheduled=_columns(
        _ORBITRAP_IONS,
        "Polarity = Positive; t start (min) = {start_if_timed}; t stop (min) = {stop_if_timed}",
        "CID Collision Energy (%) = {energy}",
    ),
)
_STELLAR = replace(
    _Q_EXACTIVE,
    scheduled=_columns(
        "Compound = {name}; m/z = {precursor_mz}; z = {charge}",
        _ORBITRAP_TIMES,
        "HCD Collision Energy/Energies (%) = {energy}",
    ),
)
# Skyline has no list for these. This is the header on which other programs agree.
_EXPLORIS = ListFormat(_columns(_ORBITRAP_IONS, _ORBITRAP_TIMES), name="{sequence}{heavy_mark}")

_SKYLINE = ListFormat(
    _columns("""
        Protein Name = {protein}; Peptide Modified Sequence = {sequence}; Precursor m/z = {precursor_mz}
        Precursor Charge = {charge}; Product m/z = {product_mz}; Product Charge = {product_charge}
        Label Type = {label}; Explicit Retention Time = {assay_rt}
        Explicit Retention Time Window = {assay_window}; Explicit Collision Energy = {energy}
    """)
)
# OpenMS ignores the last two columns, which let the schedule be read back.
_OPENSWATH = ListFormat(
    _columns("""
        PrecursorMz = {precursor_mz}; ProductMz = {product_mz}; LibraryIntensity = {intensity}
        NormalizedRetentionTime = {irt}; PeptideSequence = {residues}
        ModifiedPeptideSequence = {openms_sequence}
        PrecursorCharge = {charge}; ProductCharge = {product_charge}; ProteinId = {protein}
        FragmentType = {series}; FragmentSeriesNumber = {ordinal}; CollisionEnergy = {energy}
        TransitionGroupId = {group_id}; TransitionId = {transition_id}; Decoy = 0
        PeptideGroupLabel = {sequence}; LabelType = {label}
        ExplicitRetentionTime = {assay_rt}; ExplicitRetentionTimeWindow = {assay_window}
    """),
    suffix=".tsv",
    separator="\t",
)

# TraML is not a table; its entry gives the suffix.
FORMATS = {
    "altis": _TSQ,
    "quantiva": _TSQ,
    "vantage": _VANTAGE,
    "sciex": _SCIEX,
    "agilent": _AGILENT,
    "agilent12": _AGILENT12,
    "waters": _WATERS,
    "shimadzu": _SHIMADZU,
    "bruker": _BRUKER,
    "qexactive": _Q_EXACTIVE,
    "exploris": _EXPLORIS,
    "astral": _EXPLORIS,
    "tribrid": _TRIBRID,
    "stellar": _STELLAR,
    "skyline": _SKYLINE,
    "openswath": _OPENSWATH,
    "traml": ListFormat((), suffix=".traML"),
}
