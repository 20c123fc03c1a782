"""Heavy isotope labels, and the commercial and common retention standards."""

from mzpilot.chemistry.masses import CARBON_13
from mzpilot.chemistry.modifications import MODIFICATIONS, label_masses
from mzpilot.chemistry.peptide import Peptide
from mzpilot.errors import UserError

_SAME_DA = 0.001


def can_be_labelled(sequence: str) -> bool:
    return any(map(label_masses, sequence))


def heavy_form(light: Peptide) -> Peptide:
    """The label goes on the last residue that can carry one, so that the y ions show it."""
    for position in range(len(light.sequence), 0, -1):
        if masses := label_masses(light.sequence[position - 1]):
            return light.shifted([(position, masses[0])])
    raise UserError(f"{light} has no residue that is sold with a heavy label. Choose another peptide.")


def light_form(peptide: Peptide) -> Peptide:
    def is_label(position: int, mass: float) -> bool:
        sold = label_masses(peptide.sequence[position - 1]) if position else []
        return bool(sold) and min(abs(mass - each) for each in (*sold, 6 * CARBON_13)) < _SAME_DA

    return Peptide(peptide.sequence, tuple(shift for shift in peptide.shifts if not is_label(*shift)))


def _kit(text: str) -> dict[Peptide, float]:
    words, alkyl = text.split(), MODIFICATIONS["Carbamidomethyl"].mass
    return {
        Peptide(sequence, tuple((at, alkyl) for at, code in enumerate(sequence, 1) if code == "C")): float(
            irt
        )
        for sequence, irt in zip(words[::2], words[1::2], strict=True)
    }


# Each peptide's iRT, as Skyline gives it. PRTC peptides are heavy.
STANDARDS = {
    "none": {},
    "biognosys": _kit(
        """LGGNEQVTR -24.92 GAGSSEPVTGLDAK 0 VEATFGVDESNAK 12.39 YILAGVENSK 19.79 TPVISGGPYEYR 28.71
        TPVITGAPYEYR 33.38 DGLDAASYYAPVR 42.26 ADVTPADFSEWSK 54.62 GTFIIDPGGVIR 70.52 GTFIIDPAAVIR 87.23
        LFLQFGAQGSPFLK 100"""
    ),
    "prtc": _kit(
        """SSAAPPPPPR -27.60 GISNEGQNASIK -17.47 HVLTSIGEK -9.98 DIPVPKPK -3.88 IGDYAGIK 7.84
        TASEFDSAIAQDK 18.42 SAAGAFGPELSR 26.22 ELGQSGVDTYLQTK 32.61 SFANQPLEVVYSK 51.41 GLILVGGYGTR 52.36
        GILFVGSGVSGGEEGAR 54.27 LTILEELR 71.78 ELASGLSFPVGFK 79.61 LSSEAPALFQFDLK 90.41"""
    ),
    "cirt": _kit(
        """DSYVGDEAQSK -14.83 AGFAGDDAPR -8.72 ATAGDTHLGGEDFDNR 5.18 VATVSLPR 13.40 ELISNASDALDK 25.06
        IGPLGLSPK 29.44 TTPSYVAFTDTER 34.81 VCENIPIVLCGNK 54.97 DLTDYLMK 59.78 LGEHNIDVLEGNEQFINAAK 60
        SYELPDGQVITIGNER 66.92 YFPTQALNFAFK 93.51 SNYNFEKPFLWLAR 93.98 DSTLIMQLLR 101.79"""
    ),
}
STANDARD_IRT = {str(peptide): irt for kit in STANDARDS.values() for peptide, irt in kit.items()}
