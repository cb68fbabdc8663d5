//! What an instruction reads and writes, with each register's address and name.

use crate::layout::{ADDRESS_NONE, coded_enum};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum File {
    A,
    B,
}

impl File {
    pub const BOTH: [File; 2] = [File::A, File::B];
}

coded_enum! {
    /// A function of the special function unit. Its result arrives in r4.
    Sfu {
        Recip = 0 "recip",
        Rsqrt = 1 "recipsqrt",
        Exp2 = 2 "exp",
        Log2 = 3 "log",
    }
}

/// A constant that takes the place of file B's read: -16 to 15, or a power of two from 1/256 to 128.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SmallImmediate(u8);

impl SmallImmediate {
    #[inline]
    pub fn new(bits: u32) -> Option<Self> {
        if (-16..16).contains(&(bits as i32)) {
            return Some(Self(bits as u8 & 31));
        }
        let exponent = (bits >> 23) as i32 - 127;
        (bits & 0x7f_ffff == 0 && (-8..8).contains(&exponent)).then_some(Self(32 | (exponent as u8 & 15)))
    }

    /// The codes of rotations read as -16 to -1.
    pub fn from_code(code: u8) -> Self {
        Self(if code < 48 { code } else { 16 | (code & 15) })
    }

    pub fn code(self) -> u8 {
        self.0
    }

    pub fn is_float(self) -> bool {
        self.0 >= 32
    }

    pub fn bits(self) -> u32 {
        let code = i32::from(self.0);
        (if self.is_float() { (127 + (code << 28 >> 28)) << 23 } else { code << 27 >> 27 }) as u32
    }
}

/// One named register: its variant, the only file that has it if there is one, its address and its name.
type Named<T> = (T, Option<File>, u8, &'static str);

fn at<T: Copy>(table: &[Named<T>], file: File, address: u8) -> Option<T> {
    table.iter().find(|row| row.2 == address && row.1.is_none_or(|only| only == file)).map(|row| row.0)
}

fn place<T: Copy + PartialEq>(table: &[Named<T>], register: T) -> Option<(Option<File>, u8)> {
    table.iter().find(|row| row.0 == register).map(|row| (row.1, row.2))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// r0 to r5.
    Acc(u8),
    /// Registers 0 to 31 of file A.
    A(u8),
    /// Registers 0 to 31 of file B.
    B(u8),
    Small(SmallImmediate),
    /// The next uniform, through either file. An instruction takes one, however often it names it.
    Uniform,
    /// The lane's number, through file A.
    Lane,
    /// The QPU's number, through file B. It is not the program's index in the launch.
    QpuNumber,
    /// The next vector of the VPM read set-up, through either file.
    Vpm,
    /// Through file A.
    DmaLoadWait,
    /// Through file B.
    DmaStoreWait,
    /// Takes the mutex, through either file.
    Mutex,
    /// An address from 32 up that has no defined value in a user program.
    Other(File, u8),
}

pub(crate) const SOURCES: &[Named<Source>] = &[
    (Source::Uniform, None, 32, "unif"),
    (Source::Lane, Some(File::A), 38, "elem_num"),
    (Source::QpuNumber, Some(File::B), 38, "qpu_num"),
    (Source::Vpm, None, 48, "vpm"),
    (Source::Other(File::A, 49), Some(File::A), 49, "vr_busy"),
    (Source::Other(File::B, 49), Some(File::B), 49, "vw_busy"),
    (Source::DmaLoadWait, Some(File::A), 50, "vr_wait"),
    (Source::DmaStoreWait, Some(File::B), 50, "vw_wait"),
    (Source::Mutex, None, 51, "mutex"),
];

impl Source {
    pub const R4: Source = Source::Acc(4);
    pub const R5: Source = Source::Acc(5);

    /// The small immediate with these bits, if there is one.
    #[inline]
    pub fn small(bits: u32) -> Option<Source> {
        SmallImmediate::new(bits).map(Source::Small)
    }

    pub(crate) fn at(file: File, address: u8) -> Source {
        match file {
            _ if address >= 32 => at(SOURCES, file, address).unwrap_or(Source::Other(file, address)),
            File::A => Source::A(address),
            File::B => Source::B(address),
        }
    }

    /// The file that it needs, if only one will do, and its address there. Accumulators need neither.
    #[inline]
    pub fn port(self) -> Option<(Option<File>, u8)> {
        match self {
            Source::Acc(_) => None,
            Source::A(number) => Some((Some(File::A), number)),
            Source::B(number) => Some((Some(File::B), number)),
            Source::Small(value) => Some((Some(File::B), value.code())),
            Source::Other(file, address) => Some((Some(file), address)),
            named => place(SOURCES, named),
        }
    }

    #[inline]
    pub(crate) fn exists(self) -> bool {
        match self {
            Source::Acc(number) => number < 6,
            Source::A(number) | Source::B(number) => number < 32,
            Source::Other(file, address) => address < 64 && Source::at(file, address) == self,
            _ => true,
        }
    }

    pub fn unpacked(self, unpack: Unpack) -> Input {
        Input { source: self, unpack }
    }
}

coded_enum! {
    /// Widens part of a word read from file A or r4. The result is a float for r4, or if a float operation uses it.
    #[derive(Default)]
    Unpack {
        #[default]
        None = 0 "",
        /// Sign-extended, or from half precision.
        Half0 = 1 "16a",
        Half1 = 2 "16b",
        ReplicateByte3 = 3 "8dr",
        /// Zero-extended, or divided by 255.
        Byte0 = 4 "8a",
        Byte1 = 5 "8b",
        Byte2 = 6 "8c",
        Byte3 = 7 "8d",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Input {
    pub source: Source,
    pub unpack: Unpack,
}

impl From<Source> for Input {
    fn from(source: Source) -> Input {
        source.unpacked(Unpack::None)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dest {
    None,
    /// r0 to r3.
    Acc(u8),
    A(u8),
    B(u8),
    /// r5, with the first lane of each quad copied across it. Through file A.
    R5Quad,
    /// r5, with lane 0 copied to all. Through file B.
    R5Broadcast,
    TmuNoSwap,
    Interrupt,
    /// Through file A, since Linux's shader validator takes a write through file B to be relative.
    UniformsAddress,
    Vpm,
    /// Takes a VPM read, DMA load or DMA load pitch word. Through file A.
    ReadSetup,
    /// Takes a VPM write, DMA store or DMA store stride word. Through file B.
    WriteSetup,
    /// Starts a DMA load. Through file A.
    DmaLoadAddress,
    /// Starts a DMA store. Through file B.
    DmaStoreAddress,
    MutexRelease,
    Sfu(Sfu),
    /// Starts a gather on TMU 0 or 1.
    Tmu(u8),
    /// An address that only graphics shaders use.
    Other(File, u8),
}

pub(crate) const DESTS: &[Named<Dest>] = &[
    (Dest::None, None, ADDRESS_NONE, "-"),
    (Dest::Acc(0), None, 32, "r0"),
    (Dest::Acc(1), None, 33, "r1"),
    (Dest::Acc(2), None, 34, "r2"),
    (Dest::Acc(3), None, 35, "r3"),
    (Dest::TmuNoSwap, None, 36, "tmurs"),
    (Dest::R5Quad, Some(File::A), 37, "r5quad"),
    (Dest::R5Broadcast, Some(File::B), 37, "r5rep"),
    (Dest::Interrupt, None, 38, "irq"),
    (Dest::UniformsAddress, Some(File::A), 40, "unif_addr"),
    (Dest::Vpm, None, 48, "vpm"),
    (Dest::ReadSetup, Some(File::A), 49, "vr_setup"),
    (Dest::WriteSetup, Some(File::B), 49, "vw_setup"),
    (Dest::DmaLoadAddress, Some(File::A), 50, "vr_addr"),
    (Dest::DmaStoreAddress, Some(File::B), 50, "vw_addr"),
    (Dest::MutexRelease, None, 51, "mutex"),
    (Dest::Sfu(Sfu::Recip), None, 52, "recip"),
    (Dest::Sfu(Sfu::Rsqrt), None, 53, "recipsqrt"),
    (Dest::Sfu(Sfu::Exp2), None, 54, "exp"),
    (Dest::Sfu(Sfu::Log2), None, 55, "log"),
    (Dest::Tmu(0), None, 56, "t0s"),
    (Dest::Tmu(1), None, 60, "t1s"),
];

impl Dest {
    pub(crate) fn at(file: File, address: u8) -> Dest {
        match file {
            _ if address >= 32 => at(DESTS, file, address).unwrap_or(Dest::Other(file, address)),
            File::A => Dest::A(address),
            File::B => Dest::B(address),
        }
    }

    /// The file that it needs, if only one will do, and its address there. `None` if there is no such register.
    pub fn port(self) -> Option<(Option<File>, u8)> {
        match self {
            Dest::A(number) => (number < 32).then_some((Some(File::A), number)),
            Dest::B(number) => (number < 32).then_some((Some(File::B), number)),
            Dest::Other(file, address) => {
                (address < 64 && Dest::at(file, address) == self).then_some((Some(file), address))
            }
            named => place(DESTS, named),
        }
    }

    /// Whether a write does more than keep a value.
    pub fn is_peripheral(self) -> bool {
        !matches!(self, Dest::None | Dest::Acc(_) | Dest::A(_) | Dest::B(_) | Dest::R5Quad | Dest::R5Broadcast)
    }
}

coded_enum! {
    /// Narrows a result on its way to a register of file A; the colour modes narrow the mul ALU's on its way to any.
    /// A half or byte leaves the rest of the register as it was.
    #[derive(Default)]
    Pack {
        #[default]
        None = 0 "",
        /// To half precision if the operation gives a float.
        Half0 = 1 "16a",
        Half1 = 2 "16b",
        AllBytes = 3 "8abcd",
        Byte0 = 4 "8a",
        Byte1 = 5 "8b",
        Byte2 = 6 "8c",
        Byte3 = 7 "8d",
        Saturate = 8 "32s",
        SaturateHalf0 = 9 "16as",
        SaturateHalf1 = 10 "16bs",
        SaturateAllBytes = 11 "8abcds",
        SaturateByte0 = 12 "8as",
        SaturateByte1 = 13 "8bs",
        SaturateByte2 = 14 "8cs",
        SaturateByte3 = 15 "8ds",
        /// A float from 0 to 1, times 255.
        ColourAllBytes = 19 "8abcdsf",
        ColourByte0 = 20 "8asf",
        ColourByte1 = 21 "8bsf",
        ColourByte2 = 22 "8csf",
        ColourByte3 = 23 "8dsf",
    }
}

impl Pack {
    pub fn is_colour(self) -> bool {
        self as u32 >= 16
    }

    /// The bits of the register that are written.
    pub fn mask(self) -> u32 {
        match self as u32 & 7 {
            0 | 3 => u32::MAX,
            1 => 0xffff,
            2 => 0xffff_0000,
            byte => 0xff << (8 * (byte - 4)),
        }
    }
}
